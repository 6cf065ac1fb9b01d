import { expect, test } from "vitest";
import { BrokerClock } from "../../broker/clock.js";
import { Broker } from "../../broker/connection.js";
import { TASK_STREAM } from "../../broker/layout.js";
import { readMessage } from "../../broker/stream-reader.js";
import { TaskStore } from "../../broker/task-store.js";
import { obtainTicket } from "../../broker/ticket.js";
import { subjects } from "../../protocol/subjects.js";
import { newTask } from "../../protocol/task-machine.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { until } from "../support/until.js";
import { startCluster } from "./cluster.js";

test("a leader that is cut off from the other nodes is believed in none of its answers", async () => {
  const dir = tempDir();
  const { nodes, admin, settled } = await startCluster(dir, 3, {});
  cleanUp(() => admin.close().then(() => Promise.all(nodes.map((node) => node.kill()))));
  const leader = await settled();
  const storeAt = async ({ port }) => {
    const location = { dir: `${dir}/mesh`, natsUrl: `127.0.0.1:${port}` };
    const broker = await Broker.connect(await obtainTicket(location, { role: "operator" }));
    cleanUp(() => broker.close());
    return new TaskStore(broker, new BrokerClock(broker));
  };
  const [stranded, majority] = await Promise.all([leader, nodes.find((node) => node !== leader)].map(storeAt));
  const ids = { trace_id: "t".repeat(32), span_id: "s".repeat(16) };
  const work = { ...ids, sampled: true, source_agent: "a:t:1", capability: "c", priority: 5 };
  const create = (store, message_id) =>
    store.create(newTask({ work: { ...work, message_id } }, { pool: "p", reason: "" }, 0), "1", false);
  const early = await create(majority, "early");
  expect((await stranded.read("early"))?.task.state).toBe("routing");

  for (const route of leader.routes) route.set("cut");
  // It takes this write and cannot replicate it, so it answers the resend with "another write is in flight".
  const writing = stranded.writer.commit([{ subject: subjects.alias("resent"), body: "{}", expect: 0 }], true);
  await until(() => create(majority, "late").then(() => true));
  await majority.apply(early, { type: "cancel", reason: "" });
  const reading = Promise.all([stranded.read("late"), stranded.read("early")]);
  for (const route of leader.routes) route.set("healthy");
  expect((await reading).map((stored) => stored?.task.state)).toEqual(["routing", "cancelled"]);
  const seq = await writing;
  expect(seq).toBe((await readMessage(admin, TASK_STREAM, { last_by_subj: subjects.alias("resent") }))?.seq ?? "none");
});
