import { expect, test } from "vitest";
import { TASK_STREAM } from "../../broker/layout.js";
import { subjects } from "../../protocol/subjects.js";
import { operatorOf } from "../registry/support.js";
import { range, testMesh } from "../support/mesh.js";
import { observerOf } from "./support.js";

test("a large trace is listed whole, keeps its failure when cut, and is found again after a restart and a purge", async () => {
  const mesh = await testMesh({}, { registry: false });
  const bulk = (n) => (n === 5 ? Promise.reject(new Error("the one")) : n);
  const agent = await mesh.join({ agentId: "bulk:t:1", capacity: 200, capabilities: { bulk } });
  const send = (n) => agent.submit("bulk", n, { traceId: "bulk" });
  const tasks = await Promise.all(range(2100).map(send));
  await Promise.all(tasks.map((task) => task.result().catch(() => undefined)));

  const { sidecar, insights } = await observerOf(mesh);
  await sidecar.broker.js.publish(subjects.task("stray"), "typed by hand");
  const listed = [];
  for (let page; page?.length !== 0; listed.push(...page)) {
    page = await sidecar.tasks.list({ limit: 1000, before: listed.at(-1)?.id });
  }
  expect(listed.map(({ id }) => id).sort()).toEqual(tasks.map(({ id }) => id).sort());
  const journey = await insights.journey("bulk");
  expect(journey).toMatchObject({ omitted: 100, totals: { hops: 2000 }, diagnosis: { hop: tasks[5].id } });

  await mesh.broker.kill();
  await mesh.broker.restart();
  expect(await sidecar.tasks.list({ state: "failed" })).toMatchObject([{ id: tasks[5].id }]);
  const { state } = await sidecar.broker.jsm.streams.info(TASK_STREAM);
  const late = await send(0);
  const operator = await operatorOf(mesh.broker);
  await operator.broker.jsm.streams.purge(TASK_STREAM, { seq: state.last_seq + 1 });
  expect(await sidecar.tasks.list()).toMatchObject([{ id: late.id }]);
});
