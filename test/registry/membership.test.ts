import { expect, test, vi } from "vitest";
import { INDEX_STREAM } from "../../broker/layout.js";
import { provision } from "../../broker/provision.js";
import { Payload } from "../../protocol/payload.js";
import { addressOf, subjects } from "../../protocol/subjects.js";
import { cardOf } from "../routing/simulation.js";
import { failureOf, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { FAST, idsOf, operatorOf, registryOf, whoAmI } from "./support.js";

const lastSeq = async ({ broker }) => (await broker.jsm.streams.info(INDEX_STREAM)).state.last_seq;

const pulses = (sidecar, count: number) =>
  new Promise((resolve) => sidecar.directory.registry.onPulse(() => --count === 0 && resolve(undefined)));

// Each has a mesh of its own and mostly waits for heartbeats, so they run side by side.
test.concurrent("a killed agent is archived with its last-seen time, and heartbeats write nothing", async () => {
  const mesh = await testMesh(FAST);
  const operator = await operatorOf(mesh.broker);
  await mesh.join({ agentId: "stays:库存:1", capabilities: { 查询: whoAmI } });
  const agent = await mesh.spawnAgent({ agentId: "dies:t:1", capabilities: { once: {} } });
  await until(() => idsOf(operator).length === 2);
  const seq = await lastSeq(operator);
  await pulses(operator, 3);
  expect(await lastSeq(operator)).toBe(seq);

  agent.kill("SIGKILL");
  await until(() => idsOf(operator).length === 1);
  const [live, archived] = operator.directory.agents(true);
  expect([live.agent_id, archived.agent_id, archived.status]).toEqual(["stays:库存:1", "dies:t:1", "offline"]);
  expect(Date.parse(archived.last_seen)).toBeLessThan(operator.clock.now() - 2900);

  // Its capability stays known, so a task waits for it.
  const task = await (await mesh.join()).submit("once", {});
  await mesh.join({ agentId: "dies:t:1", capabilities: { once: whoAmI } });
  expect(await task.result()).toBe("dies:t:1");
  expect(operator.directory.agents(true).map(({ status }) => status)).toEqual(["active", "active"]);
});

test.concurrent("with the registry down agents come and go, and the index catches up when it is back", async () => {
  const mesh = await testMesh(FAST);
  const early = await operatorOf(mesh.broker);
  const old = await mesh.join({ agentId: "work:t:old", capabilities: { work: whoAmI } });
  await mesh.registry.close();
  await mesh.join({ agentId: "work:t:new", capabilities: { work: whoAmI } });
  await mesh.join({ agentId: "fresh:t:1", capabilities: { fresh: whoAmI } });
  await old.close();
  expect((await early.call("fresh", Payload.NULL)).agent).toBe("fresh:t:1");

  // These two never heard an announcement or a goodbye.
  const lateAgent = await mesh.join({ agentId: "late:t:1", capabilities: { late: whoAmI } });
  expect(await lateAgent.call("fresh", {})).toBe("fresh:t:1");
  expect(await lateAgent.call("work", {})).toBe("work:t:new");
  const alive = ["fresh:t:1", "late:t:1", "work:t:new"];
  const late = await operatorOf(mesh.broker);
  await until(() => [early, late].every((sidecar) => idsOf(sidecar).join() === alive.join()));
  expect((await failureOf(late.directory.admin("drain", { target: "work:t" }))).code).toBe("REGISTRY_UNAVAILABLE");

  await registryOf(mesh.broker);
  await until(() => [...early.directory.catalog.all("agent").keys()].sort().join() === alive.join());
  expect(idsOf(early)).toEqual(alive);
});

test.concurrent("two registries share the work without conflict, and one is enough", async () => {
  const mesh = await testMesh(FAST);
  await registryOf(mesh.broker);
  const operator = await operatorOf(mesh.broker);
  const before = await lastSeq(operator);
  const join = (n) => mesh.join({ agentId: `work:t:${n}`, capabilities: { work: whoAmI } });
  const agents = await Promise.all(range(8).map(join));
  await pulses(operator, 4);
  expect((await lastSeq(operator)) - before).toBe(agents.length + 1);

  await Promise.all(
    range(8).map((n) => operator.directory.admin("weight", { service: "work:t", weights: { [`v${n}`]: n } })),
  );
  expect(operator.directory.catalog.all("weight").size).toBe(8);
  await Promise.all(agents.slice(4).map((agent) => agent.close()));
  await mesh.registry.close();
  await join(8);
  await operator.directory.sync();
  expect([...operator.directory.catalog.all("agent").keys()].sort()).toEqual([0, 1, 2, 3, 8].map((n) => `work:t:${n}`));
});

test.concurrent("a sidecar follows the index through a purge, a re-created bucket and a broker restart", async () => {
  const mesh = await testMesh({ ...FAST, unhealthy_after: "1s" });
  const operator = await operatorOf(mesh.broker);
  const { directory, broker } = operator;
  await mesh.join({ agentId: "work:t:1", capabilities: { work: whoAmI } });
  await directory.admin("dictionary-apply", { dictionary: { capabilities: ["one", "two"] } });
  await broker.jsm.streams.purge(INDEX_STREAM, { filter: "$KV.REACH_INDEX.capability.one" });
  await until(() => [...directory.catalog.all("capability").keys()].join() === "two");

  await broker.jsm.streams.delete(INDEX_STREAM);
  expect((await operator.call("work", Payload.NULL)).agent).toBe("work:t:1");
  await provision(broker);
  await until(() => directory.catalog.all("capability").size === 0 && directory.catalog.get("agent", "work:t:1"));

  await mesh.broker.kill();
  await mesh.broker.restart();
  await mesh.join({ agentId: "work:t:2", capabilities: { work: whoAmI } });
  await until(() => idsOf(operator).length === 2 && directory.catalog.all("agent").size === 2);
});

test.concurrent("nobody registers or announces another's card, and an old goodbye does not erase a successor", async () => {
  const mesh = await testMesh();
  const operator = await operatorOf(mesh.broker);
  const { nc } = operator.broker;
  const own = (incarnation: string, started_at: number) => cardOf("work:t:1", { incarnation, started_at });
  // Operator credentials may use any address, which lets this test play the agent's two starts.
  const send = async (verb: string, from, body = {}) => {
    nc.publish(subjects.registry(verb, addressOf(from)), JSON.stringify({ v: 1, starting: true, ...body }));
    await operator.directory.admin("policy-clear", {});
  };
  const incarnation = () => operator.directory.card("work:t:1")?.incarnation;

  const forged = { v: 1, starting: true, card: own("forged", 9) };
  const refusal = await failureOf(operator.directory.registry.request("registry", "register", forged, 10_000));
  expect(refusal.code).toBe("FORBIDDEN");
  nc.publish(subjects.gossip("announce", addressOf(operator.member)), JSON.stringify(forged.card));
  await nc.flush();
  expect(idsOf(operator)).toEqual([]);

  await send("register", own("new", 2), { card: own("new", 2) });
  await until(() => incarnation() === "new");
  await send("register", own("old", 1), { card: own("old", 1) });
  await send("leave", own("old", 1));
  nc.publish(subjects.gossip("leave", addressOf(own("old", 1))));
  await operator.directory.admin("policy-clear", {});
  expect(incarnation()).toBe("new");
});

test.concurrent("a timeout is learned from 200 runs, across a restart of the registry, and is written only when it moves", async () => {
  const mesh = await testMesh(FAST);
  const operator = await operatorOf(mesh.broker);
  await mesh.join({
    agentId: "work:t:1",
    capabilities: { quick: { timeout: "auto", handler: whoAmI }, plain: whoAmI },
  });
  const run = (tag: string, count: number) => Promise.all(range(count).map(() => operator.call(tag, Payload.NULL)));
  await run("quick", 150);
  const { pool, capabilities } = operator.directory.card("work:t:1");
  const timeouts = () => capabilities.map((offer) => operator.directory.timeoutFor(pool, offer));
  await pulses(operator, 3);
  await mesh.registry.close();
  expect(timeouts()[0]).toEqual({ ms: 300_000, layer: "global" });

  await Promise.all([run("quick", 60), run("plain", 200)]);
  await registryOf(mesh.broker);
  await until(() => operator.directory.catalog.all("timeout").size === 2);
  expect(timeouts()).toEqual([
    { ms: 5000, layer: "learned" },
    { ms: 300_000, layer: "global" },
  ]);
  const seq = await lastSeq(operator);
  await run("quick", 100);
  await pulses(operator, 4);
  expect(await lastSeq(operator)).toBe(seq);
});

test.concurrent("with the registry down, a broadcast relies on the regular roll call, and reaches an agent that has just started", async () => {
  const mesh = await testMesh({ heartbeat: "100ms", unhealthy_after: "3s" }, { registry: false });
  await mesh.join({ agentId: "all:t:1", capabilities: { all: whoAmI } });
  const sender = await operatorOf(mesh.broker);
  // Only a round of its own makes a sidecar read the index again.
  const sync = vi.spyOn(sender.directory, "sync");
  const broadcast = async () => {
    sync.mockClear();
    return (await sender.broadcast("all", Payload.NULL)).map(({ agent }) => agent).sort();
  };
  await broadcast();
  await mesh.join({ agentId: "all:t:2", capabilities: { all: whoAmI } });
  expect(await broadcast()).toEqual(["all:t:1", "all:t:2"]);
  let quietSince = performance.now();
  await until(async () => {
    await broadcast();
    if (sync.mock.calls.length > 0) quietSince = performance.now();
    return performance.now() - quietSince > 300;
  }, "three heartbeats with no round");
});
