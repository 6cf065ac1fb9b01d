import { beforeAll, expect, test } from "vitest";
import { readPages } from "../../broker/stream-reader.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { WritePool } from "../../sidecar/tasks/write-pool.js";
import { cleanUp } from "../support/cleanup.js";
import { testMesh } from "../support/mesh.js";

let mesh;
beforeAll(async () => {
  mesh = await testMesh({}, { registry: false });
});

async function start() {
  const sidecar = await Sidecar.start({ location: { dir: mesh.broker.dir }, chores: false });
  cleanUp(() => sidecar.close(0));
  return sidecar.context;
}

/** A sidecar that finds the broker slow, and its scribe. `then` runs at the scribe after each commit that it stores. */
async function pooled(then = () => {}) {
  const [origin, scribe] = await Promise.all([start(), start()]);
  const { writer } = origin.store;
  writer.detour = new WritePool(origin, { reporter: scribe.address, listeners: [] });
  const relayed = [];
  const own = scribe.store.writer.commitDirectly.bind(scribe.store.writer);
  scribe.store.writer.commitDirectly = (writes) => {
    relayed.push(writes.map(({ body }) => body));
    return own(writes).finally(() => then(scribe));
  };
  const commit = (writes) => {
    writer.detour.observe(100, 1);
    return writer.commit(writes);
  };
  const stored = async (subject) => {
    const found = [];
    for await (const page of readPages(origin.broker, "REACH_TASKS", subject, 0)) found.push(...page);
    return found.map((message) => [message.seq, message.string()]);
  };
  return { origin, scribe, commit, relayed, stored };
}

test("a slow broker's writes go through the scribe, and keep their compare-and-set", async () => {
  const { commit, relayed, stored } = await pooled();
  const write = (body) => [
    { subject: "reach.run.a", body, expect: 0 },
    { subject: "reach.run.a2", body: `${body}\n二` },
  ];
  const seq = await commit(write("一"));
  expect(await commit(write("late"))).toBeUndefined();
  await commit([{ subject: "reach.run.a3", body: "unguarded" }]);
  expect(relayed).toEqual([
    ["一", "一\n二"],
    ["late", "late\n二"],
  ]);
  expect([await stored("reach.run.a"), await stored("reach.run.a2")]).toEqual([[[seq, "一"]], [[seq + 1, "一\n二"]]]);
});

test("a commit that the scribe stored and never answered is stored once, and the scribe is then left alone", async () => {
  const { origin, commit, stored } = await pooled((scribe) => scribe.broker.nc.close());
  const seq = await commit([{ subject: "reach.run.b", body: "once", expect: 0 }]);
  expect(await stored("reach.run.b")).toEqual([[seq, "once"]]);
  expect(origin.store.writer.detour.open).toBe(false);
});

test("a scribe writes nothing but the task stream's own subjects and headers", async () => {
  const { origin, scribe, relayed } = await pooled();
  const foreign = [
    { subject: "$KV.REACH_INDEX.policy.x", body: "{}" },
    { subject: "reach.chore", body: "{}", headers: { "Nats-Rollup": "all" } },
    { subject: "reach.chore", body: "{}", headers: { "Nats-Schedule": "x\r\nNats-Rollup: all" } },
  ];
  const ask = (write) =>
    origin.peers.ask(scribe.address, { v: 1, type: "write", n: 0 }, JSON.stringify([write]), 10_000);
  expect([await Promise.all(foreign.map(ask)), relayed]).toEqual([["", "", ""], []]);
});
