import { expect, test } from "vitest";
import { BrokerClock } from "../../broker/clock.js";
import { Broker } from "../../broker/connection.js";
import { TaskStore } from "../../broker/task-store.js";
import { obtainTicket } from "../../broker/ticket.js";
import { newTask } from "../../protocol/task-machine.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { until } from "../support/until.js";
import { startCluster } from "./cluster.js";

test("a leader that is cut off from the other nodes is not believed when it says that a task does not exist", async () => {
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
  const ids = { message_id: "late", trace_id: "t".repeat(32), span_id: "s".repeat(16) };
  const work = { ...ids, sampled: true, source_agent: "a:t:1", capability: "c", priority: 5 };

  for (const route of leader.routes) route.set("cut");
  await until(() => majority.create(newTask({ work }, { pool: "p", reason: "" }, 0), "1", false).then(() => true));
  const reading = stranded.read("late");
  for (const route of leader.routes) route.set("healthy");
  expect((await reading)?.task.state).toBe("routing");
});
