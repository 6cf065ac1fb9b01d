import { expect, test } from "vitest";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "../support/cleanup.js";
import { failureOf, gate, reaches, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

test("finished tasks and their large payloads go after the retention, and unfinished ones stay whole", async () => {
  const mesh = await testMesh({ retention: "1s", lease: "2s" });
  const hold = gate();
  const large = "x".repeat(500_000);
  const work = async ({ text, ask, wait }, ctx) => (ask ? ctx.ask("go on?") : wait ? hold.opened : text);
  const agent = await mesh.join({ agentId: "work:t:1", capabilities: { work } });
  await (await mesh.join({ agentId: "gone:t:1", capabilities: { gone: () => {} } })).close();
  const operator = await Sidecar.start({ location: { dir: mesh.broker.dir } });
  cleanUp(() => operator.close());
  const objects = async () => (await operator.context.blobs.list()).length;
  const isGone = async (task) => (await failureOf(task.status())).code === "NOT_FOUND";

  await operator.broker.js.publish("$O.REACH_BLOBS.C.unfinished", "an upload whose process died");
  const queued = await agent.submit("gone", { text: large });
  const asking = await agent.submit("work", { ask: true });
  const delayed = await agent.submit("work", { text: "late" }, { delay: "5s" });
  await reaches(asking, "input_required");
  const finished = await agent.submit("work", { text: large });
  await finished.result();
  await agent.call("work", { text: large });
  await until(() => isGone(finished));
  await until(async () => (await objects()) === 1);

  const running = await agent.submit("work", { wait: true });
  await reaches(running, "ack_received");
  await asking.answer("yes");
  expect(await asking.result()).toBe("yes");
  await mesh.join({ agentId: "gone:t:2", capabilities: { gone: ({ text }) => text.length } });
  expect(await queued.result()).toBe(large.length);
  expect(await delayed.result()).toBe("late");
  expect(await running.status({ input: true })).toMatchObject({ state: "ack_received", input: { wait: true } });
  hold.open();
  await running.result();
  await until(async () => (await isGone(running)) && (await objects()) === 0);
  await until(async () => (await operator.broker.jsm.streams.info("OBJ_REACH_BLOBS")).state.messages === 0);
  await until(
    async () =>
      !(await operator.broker.jsm.consumers.list("REACH_TASKS").next()).some(({ name }) => /^work/.test(name)),
  );
  expect(await (await agent.submit("work", { text: "again" })).result()).toBe("again");
});
