import { expect, test } from "vitest";
import { listQueues } from "../../broker/queues.js";
import { newTask, step } from "../../protocol/task-machine.js";
import { StrandedTasks } from "../../registry/stranded-tasks.js";
import { failureOf, gate, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { operatorOf } from "./support.js";

test("a task whose submitter died before writing its queue entry still ends, and no other is queued twice", async () => {
  const mesh = await testMesh({ lease: "1s" }, { registry: false });
  const hold = gate();
  const agent = await mesh.join({ agentId: "left:t:1", capacity: 1, capabilities: { left: () => hold.opened } });
  const operator = await operatorOf(mesh.broker);
  const { context, clock, broker } = operator;
  const { store } = context;
  const sound = await Promise.all(range(3).map((n) => agent.submit("left", n)));
  const { work, pool } = (await store.read(sound[0].id)).task;
  const draft = (message_id) => newTask({ work: { ...work, message_id } }, { pool, reason: "" }, clock.now());

  await store.writer.commit(store.writesFor(undefined, draft("lone"), { body: "1" }).slice(0, 1));
  const owner = { agent_id: "left:t:dead", incarnation: "gone" };
  const claim = { type: "claim", generation: 1, owner, idempotent: false, timeout: { ms: 60_000, layer: "global" } };
  const handed = await store.create(
    { ...step(draft("handed"), claim, clock.now()), event: "submit", handed: true },
    "1",
  );
  await store.apply(handed, { type: "acknowledge", hold: 1 });

  const entries = async () => (await listQueues(broker)).reduce((sum, queue) => sum + queue.entries, 0);
  const stranded = new StrandedTasks(context, { now: () => clock.now() + 60_000 });
  for (const pass of [stranded, stranded, new StrandedTasks(context, { now: () => Infinity })]) await pass.rescue();
  expect(await entries()).toBe(sound.length + 2);
  hold.open("done");
  expect(await agent.task(sound[2].id).result()).toBe("done");
  await until(async () => (await store.read("lone")).task.state === "completed");
  expect((await failureOf(agent.task("handed").result())).code).toBe("OUTCOME_UNKNOWN");
});
