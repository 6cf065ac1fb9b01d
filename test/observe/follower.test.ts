import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test, vi } from "vitest";
import { TASK_STREAM } from "../../broker/layout.js";
import { Follower } from "../../broker/stream-follower.js";
import { subjects } from "../../protocol/subjects.js";
import { HopIndex } from "../../sidecar/observe/hop-index.js";
import { gate, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { observerOf } from "./support.js";

let mesh;
let context;
let task;
beforeAll(async () => {
  mesh = await testMesh({}, { registry: false });
  ({ context } = (await observerOf(mesh)).sidecar);
  task = await (await mesh.join({ agentId: "echo:t:1", capabilities: { echo: () => 1 } })).submit("echo", {});
  await task.result();
});

/** A broker whose answers about a stream go through `info`. */
const brokerWith = (info) => {
  const { broker } = context;
  const jsm = { streams: { info }, direct: broker.jsm.direct };
  return new Proxy(broker, { get: (_, key) => (key === "jsm" ? jsm : broker[key]) });
};

test("on a cluster, a follower rests when the stream ends in other subjects", async () => {
  const stop = new AbortController();
  const info = vi.fn((name) => context.broker.jsm.streams.info(name));
  const onCluster = { ...context, broker: brokerWith(info), settings: { replicas: 3 }, closed: stop.signal };
  const view = { take() {}, trim() {}, clear() {} };
  const start = performance.now();
  const following = new Follower(onCluster, TASK_STREAM, subjects.task("absent"), view).follow(
    onCluster.closed,
    () => {},
  );
  await until(() => info.mock.calls.length >= 2);
  await sleep(200);
  stop.abort();
  await following;
  expect(info.mock.calls.length).toBeLessThan(4 + (performance.now() - start) / 250);
});

test("a gateway that has not caught up answers from one that has", async () => {
  const slow = gate();
  const info = (name) => slow.opened.then(() => context.broker.jsm.streams.info(name));
  const source = { topic: "find-tasks", stream: TASK_STREAM, subject: subjects.task("*"), fill() {} };
  const cold = new HopIndex({ ...context, broker: brokerWith(info) }, source);
  cold.serve();
  expect((await cold.find({ id: task.id, limit: 1 })).total).toBe(1);
});
