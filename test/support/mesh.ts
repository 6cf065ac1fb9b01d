import { fileURLToPath } from "node:url";
import { Registry } from "../../registry/registry.js";
import { connect } from "../../sdk/index.js";
import { testBroker } from "./broker.js";
import { cleanUp } from "./cleanup.js";
import { launch } from "./process.js";
import { until } from "./until.js";

const AGENT = fileURLToPath(new URL("./agent-process.mjs", import.meta.url));

/** A broker and a registry, with ways to join them from this process or from a new one. */
export async function testMesh(settings = {}, { registry: withRegistry = true } = {}) {
  const broker = await testBroker(settings);
  const registry = withRegistry ? await Registry.start({ location: { dir: broker.dir } }) : undefined;
  cleanUp(() => registry?.close());
  return {
    broker,
    registry,
    async join(options = {}) {
      const member = await connect({ dir: broker.dir, ...options });
      cleanUp(() => member.close({ grace: 0 }));
      return member;
    },
    /** See agent-process.mjs. `release()` lets every handler that was told to `hold` go on. */
    async spawnAgent(options) {
      const agent = launch(process.execPath, [AGENT, JSON.stringify(options)], { env: broker.env });
      await agent.waitFor("ready");
      return {
        ...agent,
        release: () => agent.kill("SIGUSR2"),
        starts: (name) =>
          agent
            .stdout()
            .split("\n")
            .filter((line) => line.startsWith(`start ${name} `)).length,
      };
    },
  };
}

/** A promise that a test opens by hand. */
export function gate() {
  let open = (_?: unknown) => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export const aborted = (signal) =>
  new Promise((_, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener("abort", () => reject(signal.reason));
  });

export const reaches = (task, state) => until(async () => (await task.status()).state === state, `the state ${state}`);

export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, got ${JSON.stringify(value)}`)),
    (error) => error,
  );

export const range = (length) => Array.from({ length }, (_, at) => at);
