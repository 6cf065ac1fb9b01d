import { beforeAll, expect, test } from "vitest";
import { Payload } from "../../protocol/payload.js";
import { NotStartedError, PermanentError } from "../../sdk/index.js";
import { operatorOf } from "../registry/support.js";
import { requestOf } from "../routing/simulation.js";
import { aborted, failureOf, gate, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

let mesh;
let caller;
beforeAll(async () => {
  mesh = await testMesh();
  caller = await mesh.join();
});

test("a payload comes back with its values unchanged, under one trace", async () => {
  await mesh.join({ agentId: "echo:t:1", capabilities: { 回声: (input, ctx) => ({ input, envelope: ctx.envelope }) } });
  const input = { id: 9223372036854775807n, text: "你好\n世界 \ud83d\ude00", list: [1.5, null] };
  const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  const answer = await caller.call("回声", input, { traceparent, priority: "high" });
  expect(answer.input).toEqual(input);
  expect(answer.envelope).toMatchObject({
    trace_id: "0af7651916cd43dd8448eb211c80319c",
    source_agent: caller.id,
    target_agent: "echo:t:1",
    priority: 8,
    attempt: 1,
  });
});

test("target, broadcast and ping name agents", async () => {
  for (const n of [1, 2]) await mesh.join({ agentId: `who:t:${n}`, capabilities: { who: () => n } });
  const outcomes = await caller.broadcast("who", {});
  expect(outcomes.map(({ agent, result }) => [agent, result]).sort()).toEqual([
    ["who:t:1", 1],
    ["who:t:2", 2],
  ]);
  for (const _ of range(10)) expect(await caller.call("who", {}, { target: "who:t:2" })).toBe(2);
  expect(await caller.ping("who:t:1")).toMatchObject({ agent: "who:t:1", load: 0 });
});

test("a call that may have had effects is not repeated, and the error names both remedies", async () => {
  let orders = 0;
  const order = () => {
    throw new Error(`order ${++orders} was made, then something broke`);
  };
  for (const n of [1, 2]) await mesh.join({ agentId: `shop:t:${n}`, capabilities: { order } });
  const error = await failureOf(caller.call("order", {}));
  expect(error.code).toBe("AGENT_ERROR");
  expect(error.message).toMatch(/order 1 was made.*idempotent.*retries/);
  expect(orders).toBe(1);
});

test("an idempotent call is retried on another instance, but a permanent error is not", async () => {
  const runs = [];
  const offer = (n) => ({
    idempotent: true,
    handler: ({ permanent }, ctx) => {
      runs.push(n);
      if (permanent) throw new PermanentError("no such customer");
      if (ctx.envelope.attempt === 1) throw new Error("flaky");
      return ctx.envelope.attempt;
    },
  });
  for (const n of [1, 2]) await mesh.join({ agentId: `flaky:t:${n}`, capabilities: { flaky: offer(n) } });
  expect(await caller.call("flaky", {}, { backoff: ["1ms"] })).toBe(2);
  expect(runs.sort()).toEqual([1, 2]);
  expect((await failureOf(caller.call("flaky", { permanent: true }))).retryable).toBe(false);
  expect(runs).toHaveLength(3);
});

test("retries share a budget, so a failing agent does not get three times the load", async () => {
  let runs = 0;
  const handler = () => {
    runs++;
    throw new Error("down");
  };
  await mesh.join({ agentId: "broken:t:1", capacity: 1000, capabilities: { broken: { idempotent: true, handler } } });
  const own = await mesh.join();
  await Promise.all(range(600).map(() => failureOf(own.call("broken", {}, { backoff: ["1ms"] }))));
  expect(runs).toBeGreaterThan(600);
  expect(runs).toBeLessThan(1200);
});

test("a call that certainly did not start goes elsewhere and spends no attempt", async () => {
  const refuse = () => {
    throw new NotStartedError("no database yet");
  };
  await mesh.join({ agentId: "pay:t:1", capabilities: { pay: refuse } });
  await mesh.join({ agentId: "pay:t:2", capabilities: { pay: (_, ctx) => ctx.envelope.attempt } });
  expect(await Promise.all(range(20).map(() => caller.call("pay", {})))).toEqual(Array(20).fill(1));
});

test("a full agent queues by priority, and refuses low priority first with a retry hint", async () => {
  const first = gate();
  const order = [];
  const slow = async ({ name }) => {
    order.push(name);
    await first.opened;
  };
  await mesh.join({ agentId: "slow:t:1", capacity: 1, queueLimit: 10, capabilities: { slow } });
  const calls = range(7).map((n) => caller.call("slow", { name: `low${n}` }, { priority: "low" }));
  await until(async () => (await caller.ping("slow:t:1")).load === 7);
  const refused = await failureOf(caller.call("slow", { name: "extra" }, { priority: "low" }));
  expect(refused).toMatchObject({ code: "BUSY", retryable: true });
  expect(refused.retryAfterMs).toBeGreaterThan(0);
  calls.push(caller.call("slow", { name: "high" }, { priority: "high" }));
  await until(async () => (await caller.ping("slow:t:1")).load === 8);
  first.open();
  await Promise.all(calls);
  expect(order).toEqual(["low0", "high", "low1", "low2", "low3", "low4", "low5", "low6"]);
});

test("the time for which a call waited for a slot does not count as its agent's latency", async () => {
  const hold = gate();
  await mesh.join({ agentId: "waits:t:1", capacity: 1, capabilities: { blocker: () => hold.opened, waits: () => 1 } });
  const sidecar = await operatorOf(mesh.broker);
  await sidecar.call("waits", Payload.NULL);
  const calls = ["blocker", "waits"].map((capability) => sidecar.call(capability, Payload.NULL));
  await until(async () => (await sidecar.ping("waits:t:1")).load === 2);
  const start = performance.now();
  setTimeout(hold.open, 300);
  await Promise.all(calls);
  const [{ factors }] = sidecar.router.explain(requestOf("waits")).candidates;
  expect(factors.latency.value).toBeTypeOf("number");
  expect(factors.latency.value).toBeLessThan(performance.now() - start - 150);
});

test("a timeout or a cancel reaches the handler, and a call that expires while queued never starts", async () => {
  const seen = [];
  const hang = ({ name }, ctx) => {
    seen.push(`start ${name}`);
    return aborted(ctx.signal).finally(() => seen.push(`abort ${name}`));
  };
  await mesh.join({ agentId: "hang:t:1", capacity: 1, capabilities: { hang } });
  const stop = new AbortController();
  const held = failureOf(caller.call("hang", { name: "held" }, { signal: stop.signal }));
  await until(() => seen.includes("start held"));
  expect((await failureOf(caller.call("hang", { name: "queued" }, { timeout: 100 }))).code).toMatch(/TIMEOUT|EXPIRED/);
  stop.abort();
  expect((await held).code).toBe("CANCELLED");
  expect((await failureOf(caller.call("hang", { name: "late" }, { timeout: 500 }))).code).toBe("TIMEOUT");
  await until(() => seen.includes("abort late"));
  expect(seen).toEqual(["start held", "abort held", "start late", "abort late"]);
});

test("a rate limit spaces out starts", async () => {
  const starts = [];
  await mesh.join({
    agentId: "rate:t:1",
    rateLimit: "5/s",
    capabilities: { rated: () => starts.push(performance.now()) },
  });
  await Promise.all([
    ...range(4).map(() => caller.call("rated", {})),
    ...range(3).map(async () => (await caller.submit("rated", {})).result()),
  ]);
  expect(starts).toHaveLength(7);
  expect(starts[6] - starts[0]).toBeGreaterThan(900);
});

test("chunks arrive in order, large ones too, before the result", async () => {
  const large = "长".repeat(400_000);
  const talk = (_, ctx) => {
    for (const n of range(500)) void ctx.emit(n === 250 ? large : n);
    return "done";
  };
  await mesh.join({ agentId: "talk:t:1", capabilities: { talk } });
  const chunks = [];
  expect(await caller.call("talk", {}, { onChunk: (chunk) => chunks.push(chunk) })).toBe("done");
  expect(chunks).toEqual(range(500).map((n) => (n === 250 ? large : n)));
});

test("urgent calls interrupt only preemptible work, which then runs again on the same attempt", async () => {
  const events = [];
  const handler = async ({ name }, ctx) => {
    events.push(`${name} ${ctx.envelope.attempt}`);
    if (events.length === 1) await aborted(ctx.signal);
  };
  await mesh.join({ agentId: "render:t:1", capacity: 1, capabilities: { render: { preemptible: true, handler } } });
  const low = caller.call("render", { name: "low" }, { priority: 1 });
  await until(() => events.length === 1);
  await Promise.all([low, caller.call("render", { name: "high" }, { priority: 9 })]);
  expect(events).toEqual(["low 1", "high 1", "low 1"]);
});

test("a call that was interrupted and then turned away is not said to be unstarted", async () => {
  const started = gate();
  const offer = (handler) => ({ interrupted: { idempotent: true, handler } });
  const first = await mesh.join({
    agentId: "interrupted:t:1",
    capabilities: offer((_, ctx) => started.open() ?? aborted(ctx.signal)),
  });
  const call = failureOf(caller.call("interrupted", {}));
  await started.opened;
  await mesh.join({
    agentId: "interrupted:t:2",
    capabilities: offer(() => Promise.reject(new NotStartedError("not now"))),
  });
  await first.close({ grace: 0 });
  expect((await call).notStarted).toBe(false);
});

test("a burst of replies reaches its callers over two turns, each with its own result", async () => {
  const [hold, arrived] = [gate(), []];
  const burst = (n) => arrived.push(n) && hold.opened.then(() => n);
  await mesh.join({ agentId: "burst:t:1", capacity: 64, capabilities: { burst } });
  const results = [];
  let afterOneTurn;
  const calls = range(64).map(async (n) => {
    if (results.push([n, await caller.call("burst", n)]) === 1) process.nextTick(() => (afterOneTurn = results.length));
  });
  await until(() => arrived.length === 64);
  hold.open();
  await Promise.all(calls);
  expect(afterOneTurn).toBeLessThanOrEqual(33);
  expect(results.sort(([a], [b]) => a - b)).toEqual(range(64).map((n) => [n, n]));
});
