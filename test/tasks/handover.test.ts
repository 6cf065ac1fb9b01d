import { beforeAll, expect, test } from "vitest";
import { observerOf, sampleOf } from "../observe/support.js";
import { failureOf, gate, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

let mesh;
beforeAll(async () => {
  mesh = await testMesh({ lease: "1s" });
});

const firstState = async (task) => (await task.events()[Symbol.asyncIterator]().next()).value.task.state;

/** Sends quick tasks until one goes straight to its agent, and then sends `input` the same way. */
const handOver = (caller, tag, input, options = {}) =>
  until(async () => {
    await Promise.all(range(20).map(async (n) => (await caller.submit(tag, { name: n })).result()));
    const probe = await caller.submit(tag, { name: "probe" });
    await probe.result();
    return (await firstState(probe)) !== "routing";
  }).then(() => caller.submit(tag, input, options));

test("a quick task skips the queue, and is stored with its input, key and outcome all the same", async () => {
  const runs = [];
  const quick = ({ name }) => {
    runs.push(name);
    if (name === "bad") throw new Error("refused");
    return name;
  };
  const caller = await mesh.join();
  await mesh.join({ agentId: "quick:t:1", capabilities: { quick } });
  const keyed = await handOver(caller, "quick", { name: "keyed" }, { idempotencyKey: "k" });
  expect([keyed.duplicate, await keyed.result()]).toEqual([false, "keyed"]);
  const other = await mesh.join();
  expect(await other.task(keyed.id).status({ input: true })).toMatchObject({
    attempt: 1,
    input: { name: "keyed" },
    result: "keyed",
  });
  expect((await other.submit("quick", { name: "keyed" }, { idempotencyKey: "k" })).duplicate).toBe(true);
  expect((await failureOf((await handOver(caller, "quick", { name: "bad" })).result())).code).toBe("AGENT_ERROR");
  expect(runs.filter((name) => name === "keyed" || name === "bad")).toEqual(["keyed", "bad"]);
});

test("a handed task counts in the wait metric like a queued one", async () => {
  const [caller, { insights }] = await Promise.all([mesh.join(), observerOf(mesh)]);
  await mesh.join({ agentId: "metered:t:1", capabilities: { metered: () => 1 } });
  await handOver(caller, "metered", {});
  const waits = () => sampleOf(insights.metrics(), "reach_queue_wait_seconds_count", { priority: 7 });
  await Promise.all(range(10).map(async () => (await caller.submit("metered", {}, { priority: 7 })).result()));
  await until(() => waits() >= 10);
  expect(waits()).toBe(10);
});

test("handed tasks that find the agent busy join the queue, and keep their priority", async () => {
  const hold = gate();
  const order = [];
  const busy = ({ name }) => (order.push(name) && name === "holder" ? hold.opened : name);
  const caller = await mesh.join();
  await mesh.join({ agentId: "busy:t:1", capacity: 1, capabilities: { busy } });
  const holding = handOver(caller, "busy", { name: "holder" });
  await until(() => order.includes("holder"));
  const waiting = await Promise.all(
    [2, 9, 5].map((priority) => caller.submit("busy", { name: `p${priority}` }, { priority })),
  );
  await caller.ping("busy:t:1");
  hold.open();
  await Promise.all([await holding, ...waiting].map((task) => task.result()));
  expect(order.slice(-4)).toEqual(["holder", "p9", "p5", "p2"]);
});

test("of two payloads that are sent at once under one key, one is refused and the other gets its own result", async () => {
  await mesh.join({ agentId: "race:t:1", capabilities: { race: ({ name }) => name } });
  const caller = await mesh.join();
  await handOver(caller, "race", { name: "warm" });
  for (let key = 0; key < 20; key++) {
    const submit = async (name) => (await caller.submit("race", { name }, { idempotencyKey: key })).result();
    const outcomes = await Promise.all(["a", "b"].map((name) => submit(name).catch(({ code }) => code)));
    expect(outcomes).toEqual(["a", "IDEMPOTENCY_CONFLICT"]);
  }
});

test.each([
  ["while it runs, after it was accepted", { hold: true, later: { hold: false } }],
  ["before it is accepted", { die: true, later: { die: false } }],
])("a handed task is taken over when its agent dies %s", async (when, plan) => {
  const tag = `dies${when.length}`;
  const spawn = (n) => mesh.spawnAgent({ agentId: `${tag}:t:${n}`, capabilities: { [tag]: { idempotent: true } } });
  const caller = await mesh.join();
  const doomed = await spawn(1);
  const task = await handOver(caller, tag, { name: "last", ...plan }, { backoff: [0] });
  await doomed.waitFor("start last");
  doomed.kill("SIGKILL");
  await spawn(2);
  expect(await task.result()).toMatchObject({ name: "last", attempt: 2 });
});

test("a task that was claimed ahead of a slot goes to a sibling if none comes free, and loses no attempt", async () => {
  let hold = gate();
  const serve = (agent) => (input, ctx) => (input.name === "holder" ? hold.opened : [agent, ctx.envelope.attempt]);
  const caller = await mesh.join();
  await mesh.join({ agentId: "ahead:t:1", capacity: 1, capabilities: { ahead: serve(1) } });
  const [holder, behind] = await until(async () => {
    await handOver(caller, "ahead", { name: "warm" });
    const tasks = await Promise.all(["holder", "behind"].map((name) => caller.submit("ahead", { name })));
    if ((await Promise.all(tasks.map(firstState))).every((state) => state === "ack_received")) return tasks;
    hold.open();
    await Promise.all(tasks.map((task) => task.result()));
    hold = gate();
  });
  await mesh.join({ agentId: "ahead:t:2", capacity: 1, capabilities: { ahead: serve(2) } });
  expect(await behind.result()).toEqual([2, 1]);
  hold.open("held");
  expect(await holder.result()).toBe("held");
});
