import { beforeAll, expect, test } from "vitest";
import { AGENT_DEFAULTS } from "../../protocol/card.js";
import { Payload } from "../../protocol/payload.js";
import { toTraceId } from "../../protocol/trace.js";
import { NotStartedError, PermanentError } from "../../sdk/index.js";
import { aborted, failureOf, gate, range, reaches, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { flatten, observerOf, statesOf } from "./support.js";

let mesh;
let caller;
let gateway;
beforeAll(async () => {
  mesh = await testMesh();
  [caller, gateway] = await Promise.all([mesh.join(), observerOf(mesh)]);
});

const failsOnce = (_, ctx) => {
  void ctx.usage({ tokens: 10 * ctx.envelope.attempt });
  if (ctx.envelope.attempt === 1) throw new Error("flaky");
  return "a private result";
};

test("a task, its nested call and that call's retry make one tree, with no payload in it", async () => {
  await mesh.join({
    agentId: "inner:t:1",
    capabilities: { inner: { idempotent: true, timeout: "9s", handler: failsOnce } },
  });
  const outer = async (input, ctx) => {
    await ctx.usage({ cost: 0.5 });
    return ctx.call("inner", input, { backoff: 1 });
  };
  await mesh.join({ agentId: "outer:t:1", capabilities: { outer } });
  const options = { traceId: "订单 42", idempotencyKey: "key-42", timeout: "20s", tenant: "acme" };
  const task = await caller.submit("outer", { text: "a private input" }, options);
  await task.result();

  const journey = await gateway.journey("订单 42", ({ totals }) => totals.usage.tokens === 30 && totals.attempts === 3);
  expect(journey).toMatchObject({ trace_id: toTraceId("订单 42"), state: "completed", sampled: true, omitted: 0 });
  expect(journey.diagnosis).toBeUndefined();
  expect(journey.totals).toMatchObject({ hops: 2, usage: { USD: 0.5, tokens: 30 } });
  const [root] = journey.hops;
  expect(statesOf(root)).toEqual(["pending", "routing", "delivered", "ack_received", "completed"]);
  expect(root).toMatchObject({
    id: task.id,
    kind: "task",
    tenant: "acme",
    usage: { USD: 0.5 },
    total_usage: { USD: 0.5, tokens: 30 },
  });
  expect(root.attempts).toMatchObject([
    {
      agent: "outer:t:1",
      reason: "the only candidate",
      timeout: { ms: 20_000, layer: "request" },
      outcome: "completed",
    },
  ]);
  expect(root.children).toMatchObject([{ kind: "call", caller: "outer:t:1", state: "completed", attempt: 2 }]);
  expect(root.children[0].attempts).toMatchObject([
    { attempt: 1, reached: true, outcome: "failed", error: { code: "AGENT_ERROR" }, usage: { tokens: 10 } },
    { attempt: 2, outcome: "completed", timeout: { ms: 9000, layer: "capability" }, usage: { tokens: 20 } },
  ]);
  for (const { events } of flatten(journey.hops)) {
    const times = events.map(({ at_ms }) => at_ms);
    expect(times).toEqual(times.toSorted((a, b) => a - b));
  }
  expect(JSON.stringify(journey)).not.toContain("private");

  const call = root.children[0].id;
  for (const [id, focus] of [
    [task.id, task.id],
    ["key-42", task.id],
    [call, call],
    [` ${task.traceId.toUpperCase()} `, undefined],
  ]) {
    expect(await gateway.insights.journey(id)).toMatchObject({ trace_id: task.traceId, focus });
  }
  expect(await failureOf(gateway.insights.journey("a.b *>"))).toMatchObject({ code: "NOT_FOUND" });
});

test("the diagnosis names the deepest hop, and tells reaching an agent from succeeding", async () => {
  const pay = () => {
    throw new PermanentError("the card was declined");
  };
  const full = () => {
    throw new NotStartedError("no room");
  };
  const checkout = ({ next }, ctx) => ctx.call(next, {}, { timeout: 90 });
  await mesh.join({ agentId: "shop:t:1", capabilities: { pay, full, checkout } });
  const diagnose = async (next) => {
    const { traceId } = await failureOf(caller.call("checkout", { next }));
    return gateway.journey(traceId, ({ state, hops }) => state === "failed" && hops[0].children[0]?.error);
  };
  const declined = await diagnose("pay");
  expect(declined.diagnosis.hop).toBe(declined.hops[0].children[0].id);
  expect(declined.diagnosis.text).toMatch(/^checkout → pay reached shop:t:1 and failed there.*declined/);
  const unknown = await diagnose("nobody-does-this");
  expect(unknown.diagnosis.text).toMatch(/^checkout → nobody-does-this never reached an agent.*NO_CANDIDATE/);
  const { traceId } = await failureOf(caller.call("full", {}));
  const refused = await gateway.journey(traceId, ({ hops }) => hops[0].reason && hops[0].state === "failed");
  expect(refused.hops[0].reached).toBe(false);
  expect(new Set(refused.hops[0].attempts.map(({ outcome }) => outcome))).toEqual(new Set(["refused"]));
});

test("a run is not blamed on a failure that a fallback or a retry made good, and inner runs show their step", async () => {
  const attempts = { flaky: 0, broken: 0 };
  const fail = (name) => {
    if (++attempts[name] === 1 || name === "broken") throw new PermanentError("no");
  };
  await mesh.join({ agentId: "flow:t:1", capabilities: { fail, spare: () => 1 } });
  const steps = {
    covered: { capability: "fail", input: "broken", fallback: "spare" },
    flaky: { capability: "fail", input: "flaky", needs: "covered" },
    last: { needs: "flaky", workflow: { name: "inner", steps: { deep: { capability: "fail", input: "broken" } } } },
  };
  const run = await caller.run({ name: "blame", steps });
  const diagnosis = async () => {
    await failureOf(run.result());
    return (await gateway.journey(run.id)).diagnosis.text;
  };
  expect(await diagnosis()).toMatch(/^workflow:blame → flaky reached/);
  await run.retry();
  expect(await diagnosis()).toMatch(/^workflow:blame → last → deep reached/);
});

test("a task's retries, its question and its wait in a queue each show", async () => {
  const handler = async (input, ctx) => (input.ask ? ctx.ask("Go on?") : failsOnce(input, ctx));
  const held = gate();
  const capabilities = { review: { idempotent: true, handler }, hold: () => held.opened };
  await mesh.join({ agentId: "review:t:1", capacity: 1, capabilities });
  const retried = await caller.submit("review", {}, { backoff: 1 });
  await retried.result();
  const [hop] = (await gateway.journey(retried.id, ({ totals }) => totals.usage.tokens === 30)).hops;
  const round = ["pending", "routing", "delivered", "ack_received"];
  expect(statesOf(hop)).toEqual([...round, ...round, "completed"]);
  expect(hop.attempts).toMatchObject([
    { outcome: "failed", usage: { tokens: 10 } },
    { outcome: "completed", usage: { tokens: 20 } },
  ]);

  const asking = await caller.submit("review", { ask: true });
  await reaches(asking, "input_required");
  expect((await gateway.insights.journey(asking.id)).diagnosis.text).toContain("waits for a person's answer");
  await asking.answer("yes");
  await asking.result();
  expect((await gateway.journey(asking.id)).hops[0].attempts).toMatchObject([{ attempt: 1, outcome: "completed" }]);

  await reaches(await caller.submit("hold", {}), "ack_received");
  const queued = await caller.submit("hold", {});
  expect((await gateway.insights.journey(queued.id)).diagnosis.text).toContain("waits in a queue");
  held.open(1);
});

test("a call shows while it runs, and still shows after its sender has died", async () => {
  const [started, finish] = [gate(), gate()];
  const slow = () => {
    started.open();
    return finish.opened;
  };
  await mesh.join({ agentId: "slow:t:1", capabilities: { slow } });
  const sender = await mesh.spawnAgent({ agentId: "doomed:t:1", capabilities: { doomed: {} } });
  const stop = new AbortController();
  void caller
    .call("doomed", { name: "a", call: "slow" }, { traceId: "doomed", signal: stop.signal })
    .catch(() => undefined);
  await started.opened;
  const running = await gateway.journey("doomed", ({ hops }) => hops[0].children[0]?.reached);
  expect(running.diagnosis.text).toBe("doomed → slow is with slow:t:1, which has not finished.");
  sender.kill("SIGKILL");
  await sender.exited;
  finish.open(1);
  const after = await gateway.journey("doomed", ({ hops }) => hops[0].children[0]?.state === "completed");
  expect(after.hops[0].children[0].events.at(-1).note).toBe("its sender reported no end");
  stop.abort();
});

test("past the sampling limit, failures and retries are still kept", async () => {
  const handler = ({ fail, flaky }, ctx) => {
    if (fail) throw new PermanentError("bad");
    return flaky ? failsOnce({}, ctx) : ctx.envelope.trace_id;
  };
  await mesh.join({ agentId: "busy:t:1", capacity: 1000, capabilities: { busy: { idempotent: true, handler } } });
  const { sidecar } = await observerOf(mesh, { role: "operator" });
  const call = (input, traceId) =>
    sidecar.call(
      "busy",
      Payload.fromValue(input),
      { backoff: [1] },
      { trace: traceId && { traceId: toTraceId(traceId) } },
    );
  // The limit starts again each second, so go on until one burst lies within a second.
  const { round, plain } = await until(async () => {
    const round = crypto.randomUUID();
    const burst = range(201).map(() => call({}));
    const troubles = [failureOf(call({ fail: true }, `${round} failed`)), call({ flaky: true }, `${round} retried`)];
    const [, retried] = await Promise.all(troubles);
    const plain = (await Promise.all(burst)).at(-1);
    return !retried.sampled && !plain.sampled && { round, plain };
  });
  expect(await gateway.journey(`${round} failed`)).toMatchObject({ state: "failed", sampled: false });
  const retried = await gateway.journey(`${round} retried`, ({ hops }) => hops[0].reason);
  expect(retried.hops[0].attempts.map(({ outcome }) => outcome)).toEqual(["failed", "completed"]);
  expect(await failureOf(gateway.insights.journey(plain.traceId))).toMatchObject({ code: "NOT_FOUND" });
});

test("an agent reads only the hops that it is a party to, even in a trace that it has joined", async () => {
  await mesh.join({ agentId: "vault:t:1", capabilities: { vault: () => 1 } });
  const spec = { ...AGENT_DEFAULTS, agent_id: "nosy:t:1", capabilities: [] };
  const nosy = await observerOf(mesh, { agent: { spec, link: { run: () => Payload.NULL } } });
  const theirs = await caller.submit("vault", {}, { traceId: "shared" });
  await theirs.result();
  for (const id of ["shared", theirs.id]) expect((await failureOf(nosy.insights.journey(id))).code).toBe("FORBIDDEN");
  const own = await nosy.sidecar.call("vault", Payload.NULL, {}, { trace: { traceId: theirs.traceId } });
  expect((await nosy.journey("shared")).hops.map(({ id }) => id)).toEqual([own.messageId]);
  expect((await nosy.history()).hops.map(({ id }) => id)).toEqual([own.messageId]);
  expect((await gateway.journey("shared")).hops).toHaveLength(2);
  expect((await failureOf(nosy.costs())).code).toBe("FORBIDDEN");
});

test("the history filters calls and tasks alike, and pages through each once", async () => {
  const sort = ({ fail, wait }, ctx) =>
    wait ? aborted(ctx.signal) : fail ? Promise.reject(new PermanentError("no")) : 1;
  await mesh.join({ agentId: "sort:t:1", capacity: 100, capabilities: { sort } });
  const tenant = "分页";
  const tasks = [];
  for (const at of range(30)) {
    tasks.push(await caller.submit("sort", { fail: at % 10 === 0 }, { tenant, traceId: "paged" }));
    await caller.call("sort", { fail: at % 10 === 0 }, { tenant }).catch(() => undefined);
  }
  await Promise.all(tasks.map((task) => task.wait()));
  await until(async () => (await gateway.history({ tenant, state: "completed" })).hops.length === 54);

  const paged = [];
  for (let before; ; ) {
    const page = await gateway.history({ tenant, limit: 7, before });
    paged.push(...page.hops);
    before = page.next;
    if (!before) break;
  }
  expect(paged).toEqual((await gateway.history({ tenant })).hops);
  expect(new Set(paged.map(({ id }) => id)).size).toBe(60);
  const count = async (query) => (await gateway.history({ tenant, ...query })).hops.length;
  expect(await count({ state: "failed", kind: "call", agent: "sort:t:1", capability: "SORT" })).toBe(3);
  expect(await count({ kind: "task", trace_id: "paged", root: "true", since: "1h" })).toBe(30);
  for (const query of [{ kind: "run" }, { until: "1h" }, { min_duration: "1h" }, { caller: "no:such:one" }])
    expect(await count(query)).toBe(0);
  expect((await failureOf(gateway.history({ before: "gone" }))).code).toBe("INVALID_INPUT");

  const newestFirst = tasks.map(({ id }) => id).reverse();
  const page = await gateway.sidecar.tasks.list({ tenant, limit: 5, before: newestFirst[9] });
  expect(page.map(({ id }) => id)).toEqual(newestFirst.slice(10, 15));
  expect((await gateway.journey("paged")).totals).toMatchObject({ hops: 30, attempts: 30 });
});
