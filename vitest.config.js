import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

/** Over ten seconds each. Those that mostly wait alternate with those that keep a core busy. */
const SLOW = [
  "tasks/poison",
  "broker/cluster",
  "tasks/takeover",
  "chaos/partition",
  "console/console",
  "tasks/full-store",
  "cli/work",
  "http/recovery",
  "tasks/tasks",
  "tasks/handover",
  "examples/examples",
  "cli/demo",
];

/** With no earlier run to go by, the default is the largest file first, which leaves the slowest test for last. */
class SlowFirst extends BaseSequencer {
  async sort(files) {
    const placeOf = ({ moduleId }) => {
      const place = SLOW.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
      return place < 0 ? SLOW.length : place;
    };
    return (await super.sort(files)).sort((a, b) => placeOf(a) - placeOf(b));
  }
}

/** These mock a module or register a global tracer. The rest share processes, and so load the source once in each. */
const ISOLATED = ["test/http/client.test.ts", "test/observe/spans.test.ts"];

export const common = {
  exclude: ["**/node_modules/**"],
  setupFiles: ["test/support/after-file.ts"],
  testTimeout: 60_000,
  hookTimeout: 60_000,
  env: { REACH_LOG_LEVEL: process.env.REACH_LOG_LEVEL ?? "silent" },
};

export default defineConfig({
  test: {
    ...common,
    projects: [
      {
        extends: true,
        test: { name: "shared", include: ["test/**/*.test.ts"], exclude: ISOLATED, isolate: false },
      },
      { extends: true, test: { name: "isolated", include: ISOLATED } },
    ],
    // Most tests wait on other processes, so more workers than cores pays.
    maxWorkers: 4,
    sequence: { sequencer: SlowFirst },
  },
});
