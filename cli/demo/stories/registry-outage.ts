import { setTimeout as sleep } from "node:timers/promises";
import type { Mesh } from "../../../sdk/index.js";
import type { Story } from "../story.js";

const AT_LEAST = 20;

export const registryOutage: Story = {
  title: "The registry is not on the path",
  agents: {
    writer: {
      capabilities: {
        welcome: (input, ctx) => ctx.call("translate", { text: `Hello, ${input?.name ?? "world"}`, language: "zh" }),
      },
    },
  },
  async tell({ mesh, local, cast, say, check }) {
    const traffic = startTraffic(mesh);
    await traffic.until(AT_LEAST);
    const { registry } = local.pids();
    await local.stopPart("registry", "kill");
    const before = traffic.rounds();
    say(`Under steady calls and tasks, the registry (pid ${registry}) gets SIGKILL`);

    const writer = await cast.agent("writer");
    const greeting = await mesh.call("welcome", { name: "newcomer" });
    say(`${writer} starts meanwhile with a new capability: welcome → "${greeting.text}"`);

    await traffic.until(before + AT_LEAST);
    const failures = await traffic.stop();
    for (const failure of failures) say(String(failure));
    const count = traffic.rounds() - before;
    check(failures.length === 0, `With the registry dead, ${count} calls and ${count} tasks ran, and none failed`);
    await local.startPart("registry");
    say("The registry is started again");
  },
};

function startTraffic(mesh: Mesh) {
  const payload = { text: "Hello", language: "zh" };
  const failures: unknown[] = [];
  let rounds = 0;
  let stopped = false;
  const ended = (async () => {
    for (; !stopped; rounds++) {
      const task = mesh.submit("translate", payload).then((submitted) => submitted.result());
      await Promise.all([mesh.call("translate", payload), task]).catch((error) => failures.push(error));
      await sleep(5);
    }
  })();
  return {
    rounds: () => rounds,
    async until(wanted: number) {
      while (rounds < wanted) await sleep(5);
    },
    async stop() {
      stopped = true;
      await ended;
      return failures;
    },
  };
}
