import { expect, test } from "vitest";
import { FAST, operatorOf, whoAmI } from "../registry/support.js";
import { gate, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

test.each(["up", "down"])(
  "replacing v1 by v2 with 1,000 tasks queued loses and strands none, registry %s",
  async (state) => {
    const mesh = await testMesh(FAST);
    const caller = await mesh.join();
    const busy = gate();
    const runs = [];
    const version = (name: string) => ({
      agentId: `writer:t:${name}`,
      version: name,
      capacity: name === "v1" ? 2 : 100,
      capabilities: {
        write: async (n) => {
          runs.push(n);
          if (name === "v1") await busy.opened;
          return [name, n];
        },
      },
    });
    const v1 = await mesh.join(version("v1"));
    const tasks = await Promise.all(range(1000).map((n) => caller.submit("write", n)));
    await until(() => runs.length === 2);
    if (state === "down") await mesh.registry.close();

    await mesh.join(version("v2"));
    const closed = v1.close();
    await until(() => runs.length > 2);
    busy.open();
    await closed;

    const results = await Promise.all(tasks.map((task) => task.result()));
    expect(results.map(([, n]) => n)).toEqual(range(1000));
    expect(results.filter(([name]) => name === "v1")).toHaveLength(2);
    expect(runs).toHaveLength(1000);
  },
);

test("a backup takes calls and tasks only while no primary can, and gives its backlog up to one that returns", async () => {
  const mesh = await testMesh(FAST);
  const [caller, operator] = await Promise.all([mesh.join(), operatorOf(mesh.broker)]);
  const busy = gate();
  const holding = async (input, ctx) => {
    if (input.hold) await busy.opened;
    return whoAmI(input, ctx);
  };
  await mesh.join({ agentId: "work:t:main", capabilities: { work: whoAmI } });
  await mesh.join({ agentId: "work:t:spare", tier: "backup", capacity: 1, capabilities: { work: holding } });
  const both = async () => [await caller.call("work", {}), await (await caller.submit("work", {})).result()];
  expect(await both()).toEqual(["work:t:main", "work:t:main"]);

  await operator.directory.admin("drain", { target: "work:t:main" });
  await until(async () => (await caller.call("work", {})) === "work:t:spare");
  expect(await both()).toEqual(["work:t:spare", "work:t:spare"]);
  const held = await caller.submit("work", { hold: true });
  await until(async () => (await held.status()).state === "ack_received");
  const queued = await Promise.all(range(10).map(() => caller.submit("work", {})));

  await operator.directory.admin("resume", { target: "work:t:main" });
  expect(new Set(await Promise.all(queued.map((task) => task.result())))).toEqual(new Set(["work:t:main"]));
  busy.open();
  expect(await held.result()).toBe("work:t:spare");
});

test("a failing replica loses its traffic, and gets work again once it is well", async () => {
  const mesh = await testMesh(FAST);
  const caller = await mesh.join();
  let broken = true;
  const flaky = (input, ctx) => {
    if (broken) throw new Error("the database is away");
    return whoAmI(input, ctx);
  };
  await mesh.join({ agentId: "work:t:flaky", capabilities: { work: flaky } });
  await mesh.join({ agentId: "work:t:sound", capabilities: { work: whoAmI } });
  let failures = 0;
  for (const _ of range(200)) await caller.call("work", {}).catch(() => failures++);
  expect(failures).toBeGreaterThan(0);
  expect(failures).toBeLessThan(20);
  broken = false;
  await until(async () => (await Promise.all(range(10).map(() => caller.call("work", {})))).includes("work:t:flaky"));
});

test("a session keeps its instance for every caller, for calls and tasks, while replicas come and go", async () => {
  const mesh = await testMesh(FAST);
  const replica = (n) => mesh.join({ agentId: `chat:t:${n}`, capabilities: { chat: whoAmI } });
  const homes = (caller) => Promise.all(range(30).map((n) => caller.call("chat", {}, { session: `用户 ${n}` })));
  const [first] = await Promise.all(range(2).map(replica));
  const early = await mesh.join();
  const before = await homes(early);
  expect(new Set(before).size).toBe(2);

  await mesh.registry.close();
  const [late] = await Promise.all([2, 3, 4].map(replica));
  expect(await homes(late)).toEqual(before);
  const task = await (await mesh.join()).submit("chat", {}, { session: "用户 0" });
  expect(await task.result()).toBe(before[0]);

  await first.close();
  await until(async () => (await late.agents()).length === 4 && (await early.agents()).length === 4);
  const [after, agreed] = await Promise.all([homes(early), homes(late)]);
  expect(agreed).toEqual(after);
  expect(after.map((home, n) => home === before[n])).toEqual(before.map((home) => home !== first.id));
});
