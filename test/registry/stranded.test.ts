import { expect, test } from "vitest";
import { TASK_STREAM } from "../../broker/layout.js";
import { listQueues, Queues } from "../../broker/queues.js";
import { ANY_ADDRESS, subjects } from "../../protocol/subjects.js";
import { newTask, step } from "../../protocol/task-machine.js";
import { StrandedTasks } from "../../registry/stranded-tasks.js";
import { failureOf, gate, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { operatorOf } from "./support.js";

test.concurrent("a task whose submitter died before writing its queue entry still ends, and no other is queued twice", async () => {
  const mesh = await testMesh({ lease: "1s" }, { registry: false });
  const hold = gate();
  const agent = await mesh.join({ agentId: "left:t:1", capacity: 1, capabilities: { left: () => hold.opened } });
  const { context, clock, broker } = await operatorOf(mesh.broker);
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

test.concurrent("a sweep sees an entry that took the place of a purged one", async () => {
  const mesh = await testMesh({ lease: "1s" }, { registry: false });
  const { broker, context, clock } = await operatorOf(mesh.broker);
  const reports = [];
  broker.listen(subjects.gossip("backlog", ANY_ADDRESS), (message) => reports.push(message.json()));
  const ids = { trace_id: "t".repeat(32), span_id: "s".repeat(16), sampled: false };
  const work = { ...ids, source_agent: "a:t:1", capability: "c", priority: 5 };
  const queue = (message_id) =>
    context.store.create(
      newTask({ work: { ...work, message_id } }, { pool: "p", reason: "" }, clock.now()),
      "1",
      false,
    );
  const old = await queue("old");
  const queues = new Queues(broker, 1000);
  queues.acknowledge((await queues.pull({ pool: "p", level: "5" }, 1)).entries[0]);

  await mesh.join();
  await until(() => reports.at(-1)?.queues.length === 0);
  await queue("new");
  await broker.jsm.streams.purge(TASK_STREAM, { seq: old.seq + 2 });
  const seen = reports.length;
  await until(() => reports.length > seen + 1 || reports.at(-1).stalled.length > 0);
  expect(reports.at(-1).stalled).toEqual(["p"]);
});
