import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { TASK_STREAM } from "../../broker/layout.js";
import { isFinished, TASK_STATES } from "../../protocol/task.js";
import { connect } from "../../sdk/index.js";
import { registryOf } from "../registry/support.js";
import { connectionTo } from "../support/broker.js";
import { cleanUp } from "../support/cleanup.js";
import { testCluster } from "../support/cluster.js";
import { failureOf, range } from "../support/mesh.js";
import { until } from "../support/until.js";

async function clusterMesh() {
  const cluster = await testCluster({ lease: "2s" });
  await registryOf(cluster);
  const join = async (options = {}) => {
    const member = await connect({ dir: cluster.dir, ...options });
    cleanUp(() => member.close({ grace: 0 }));
    return member;
  };
  for (const instance of ["a", "b"]) {
    await join({ agentId: `echo:t:${instance}`, capabilities: { echo: { idempotent: true, handler: (n) => n } } });
  }
  return { ...cluster, caller: await join() };
}

// These mostly wait for elections, so they run side by side.
test.concurrent("killing each node in turn under load loses no task and records no second outcome", {
  timeout: 180_000,
}, async () => {
  const { nodes, admin, caller, settled } = await clusterMesh();
  expect((await admin.jsm.streams.info(TASK_STREAM)).config.num_replicas).toBe(3);
  const accepted = [];
  const refusals = new Set();
  let sent = 0;
  let sending = true;
  const send = async () => {
    while (sending && sent < 5000) {
      const n = sent++;
      await caller.submit("echo", n).then(
        (task) => accepted.push({ task, n }),
        (error) => refusals.add(error.code),
      );
      await sleep(60);
    }
  };
  const senders = [send(), send(), send()];
  const progress = () => {
    const goal = accepted.length + 10;
    return until(() => accepted.length >= goal, "more tasks to be accepted");
  };

  const leader = await settled();
  for (const node of [leader, ...nodes.filter((other) => other !== leader)]) {
    await progress();
    await node.kill();
    await progress();
    await node.restart();
    await settled();
  }
  sending = false;
  await Promise.all(senders);

  expect(await Promise.all(accepted.map(({ task }) => task.result()))).toEqual(accepted.map(({ n }) => n));
  refusals.delete("BROKER_UNAVAILABLE");
  expect([...refusals]).toEqual([]);
  const outcomes = new Map();
  for (let seq = 1; ; ) {
    const record = await admin.jsm.streams.getMessage(TASK_STREAM, { seq, next_by_subj: "reach.task.*" });
    if (!record) break;
    seq = record.seq + 1;
    const id = record.subject.split(".").at(-1);
    if (isFinished(JSON.parse(record.string().split("\n")[0]).state)) outcomes.set(id, (outcomes.get(id) ?? 0) + 1);
  }
  expect(accepted.map(({ task }) => outcomes.get(task.id))).toEqual(accepted.map(() => 1));
});

test.concurrent("100 submissions with one key through three nodes make one task, which is found at once and never goes back", {
  timeout: 120_000,
}, async () => {
  const { dir, nodes } = await clusterMesh();
  const senders = await Promise.all(nodes.map(({ url }) => connect({ dir, natsUrl: url })));
  cleanUp(() => Promise.all(senders.map((sender) => sender.close({ grace: 0 }))));
  let runs = 0;
  const shop = await connect({ dir, agentId: "shop:t:1", capabilities: { order: () => ++runs } });
  cleanUp(() => shop.close({ grace: 0 }));
  let furthest = 0;
  const submit = async (n) => {
    const task = await senders[n % 3].submit("order", {}, { idempotencyKey: "订单 1" });
    for (let at = n + 1, state; state !== "completed"; at++) {
      const seenBefore = furthest;
      ({ state } = await senders[at % 3].task(task.id).status());
      expect(TASK_STATES.indexOf(state)).toBeGreaterThanOrEqual(seenBefore);
      furthest = Math.max(furthest, TASK_STATES.indexOf(state));
    }
    return task;
  };
  const tasks = await Promise.all(range(100).map(submit));
  const fresh = tasks.filter((task) => !task.duplicate);
  expect([new Set(tasks.map((task) => task.id)).size, fresh.length, runs]).toEqual([1, 1, 1]);
});

test.concurrent("members leave a node that announces its shutdown, and without quorum calls go on while submissions fail clearly", {
  timeout: 120_000,
}, async () => {
  const { dir, nodes, caller } = await clusterMesh();
  const [first, second] = nodes;
  const member = await connectionTo({ dir, natsUrl: first.url }, { role: "gateway" });
  const seen = [];
  void (async () => {
    for await (const { type } of member.nc.status()) seen.push(type);
  })();
  const moved = once(member, "reconnect");
  first.lameDuck();
  await moved;
  expect(seen).toContain("forceReconnect");
  expect(member.nc.info?.server_name).not.toBe(first.name);

  await Promise.all([first.kill(), second.kill()]);
  await until(async () => (await caller.call("echo", 1, { timeout: 2000 })) === 1, "members to reach the last node");
  let refusal;
  void failureOf(caller.submit("echo", 0)).then(
    (error) => (refusal = error),
    (error) => (refusal = error),
  );
  for (let n = 0; !refusal; n++) {
    expect(await caller.call("echo", n)).toBe(n);
    await sleep(100);
  }
  expect(refusal).toMatchObject({ code: "BROKER_UNAVAILABLE", retryable: true });
});
