import { beforeAll, expect, test } from "vitest";
import { PermanentError } from "../../sdk/index.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "../support/cleanup.js";
import { aborted, failureOf, gate, range, reaches, testMesh } from "../support/mesh.js";
import { serve } from "../support/serve.js";
import { freePort, until } from "../support/until.js";
import { $, statesOf } from "./support.js";

let mesh;
let caller;
let operator;
let hookPort;
/** What the agent was sent, as `<capability> <input's name>`. */
const seen = [];
const keys = new Map();
const gates = new Map();
const broken = new Set();
const gateOf = (name) => gates.get(name) ?? gates.set(name, gate()).get(name);
const sent = (prefix) => seen.filter((line) => line.split(" ")[1].startsWith(prefix));
const work = (name, more = {}) => ({ capability: "work", input: { name }, ...more });
const undo = (name) => ({ compensate: { capability: "undo", input: { name } } });

async function handler(input, ctx) {
  const { name } = input;
  seen.push(`${ctx.envelope.capability} ${name}`);
  keys.set(name, [...(keys.get(name) ?? []), ctx.envelope.idempotency_key]);
  if (name.endsWith("-held")) await Promise.race([gateOf(name).opened, aborted(ctx.signal)]);
  if (input.tokens) await ctx.usage({ tokens: input.tokens });
  if (broken.has(name) || name.endsWith("-bad")) throw new PermanentError(`${name} is broken`);
  if (name.endsWith("-flaky") && ctx.envelope.attempt < 3) throw new Error("try again");
  return name;
}

beforeAll(async () => {
  hookPort = await freePort();
  mesh = await testMesh({ lease: "2s", callback_hosts: `127.0.0.1:${hookPort}`, max_descendants: "600" });
  const capabilities = {
    work: handler,
    undo: handler,
    echo: (input) => input,
    envelope: (_, ctx) => ctx.envelope,
    delegate: async (workflow, ctx) => (await ctx.run(workflow)).result(),
  };
  [caller, , operator] = await Promise.all([
    mesh.join(),
    mesh.join({ agentId: "worker:flows:1", capacity: 50, capabilities }),
    Sidecar.start({ location: { dir: mesh.broker.dir } }),
  ]);
  cleanUp(() => operator.close(0));
});

const resultOf = async (workflow, input?, options?) => (await caller.run(workflow, input, options)).result();
const save = (name, definition) =>
  operator.directory.admin("workflow-save", { name, definition, saved_at: "2027-01-01" });

test("independent steps overlap, and a join gets their results", async () => {
  const join = {
    capability: "echo",
    needs: ["a", "b"],
    input: { both: `${$("steps.a")}+${$("steps.b")}`, n: $("input.n + 1") },
  };
  const run = await caller.run(
    { steps: { a: work("par-a-held"), b: work("par-b-held"), join }, output: $("steps.join") },
    { n: 1 },
  );
  await until(() => sent("par-").length === 2);
  expect(await statesOf(run)).toEqual({ a: "running", b: "running", join: "pending" });
  for (const name of ["par-a-held", "par-b-held"]) gateOf(name).open();
  expect(await run.result()).toEqual({ both: "par-a-held+par-b-held", n: 2 });
  expect(await run.inspect()).toMatchObject({
    kind: "run",
    phase: "ended",
    input: { n: 1 },
    steps: [{ agent: "worker:flows:1", result: "par-a-held" }, {}, { state: "completed" }],
    edges: [
      { from: "a", to: "join" },
      { from: "b", to: "join" },
    ],
  });
});

test("a skipped step yields null, and a step without input gets the run's input and what it needs", async () => {
  const steps = {
    no: work("skipped", { when: "input.n > 5" }),
    yes: work("taken"),
    last: { capability: "echo", needs: ["no", "yes"] },
  };
  const last = { input: { n: 1 }, steps: { no: null, yes: "taken" } };
  expect(await resultOf({ steps }, { n: 1 })).toEqual({ no: null, yes: "taken", last });
  expect(await resultOf({ steps: { no: steps.no } }, { n: 1 })).toEqual({ no: null });
  expect(sent("skipped")).toEqual([]);
});

test("for_each keeps to its concurrency and to the order of its items", async () => {
  const names = range(5).map((at) => `each-${at}-held`);
  const each = { capability: "work", for_each: $("input"), concurrency: 2, input: { name: $("item") } };
  const run = await caller.run({ steps: { each }, output: $("steps.each") }, names);
  await until(() => sent("each-").length === 2);
  gateOf(names[1]).open();
  await until(() => sent("each-").length === 3);
  expect((await run.inspect()).steps[0].items).toEqual({ total: 5, completed: 1, running: 2, failed: 0 });
  for (const name of names) gateOf(name).open();
  expect(await run.result()).toEqual(names);
  expect(await resultOf({ steps: { each } }, [])).toEqual({ each: [] });
});

test("a fan-out wider than one commit completes, and one past the mesh's limit sends nothing", async () => {
  const wide = { steps: { all: { capability: "echo", for_each: "input", concurrency: 1000 } }, output: $("steps.all") };
  expect(await resultOf(wide, range(450))).toEqual(range(450));
  const run = await caller.run(wide, range(601));
  expect((await failureOf(run.result())).code).toBe("DELEGATION_LIMIT");
  expect(await caller.tasks({ parentId: run.id })).toEqual([]);
});

test("large inputs and results, and 64-bit integers, pass through unchanged", async () => {
  const input = {
    id: 9007199254740993n,
    huge: 18446744073709551615n,
    medium: "中".repeat(40_000),
    large: "文".repeat(500_000),
  };
  const steps = {
    medium: { capability: "echo", input: $("input.medium") },
    large: { capability: "echo", input: $("input") },
    last: {
      capability: "echo",
      needs: ["medium", "large"],
      input: [$("steps.medium"), $("steps.large"), $("steps.large.id + 1")],
    },
  };
  expect(await resultOf({ steps, output: $("steps.last") }, input)).toEqual([input.medium, input, 9007199254740994n]);
});

test("a result that the log only names is read back for an inspection and after a pause", async () => {
  const text = "中".repeat(5000);
  const steps = {
    first: { capability: "echo", input: $("input") },
    second: { capability: "echo", needs: "first", input: [$("steps.first")] },
  };
  const run = await caller.run({ steps, output: $("steps.second") }, text, { breakBefore: ["second"] });
  await reaches(run, "input_required");
  const other = (await mesh.join()).task(run.id);
  expect((await other.inspect()).steps[0].result).toBe(text);
  await other.resume();
  expect(await run.result()).toEqual([text]);
});

test("steps have their own timeout, retries and fallback", async () => {
  const fallback = { capability: "echo", input: $("error") };
  const steps = {
    flaky: work("own-flaky", { retries: 2, backoff: "0ms" }),
    slow: work("own-held", { timeout: "50ms", fallback }),
    missing: { capability: "nobody.offers.this", input: "same", fallback: "echo" },
  };
  expect(await resultOf({ steps })).toMatchObject({ flaky: "own-flaky", slow: { code: "TIMEOUT" }, missing: "same" });
});

test("a failure stops the others, compensates in reverse and alerts; a retry keeps what still stands", async () => {
  const hooks = [];
  await serve(async (request, response) => {
    hooks.push(JSON.parse(Buffer.concat(await request.toArray()).toString()));
    response.end();
  }, hookPort);
  const events = [];
  operator.broker.listen("reach.event.run_failed", (message) => events.push(message.json()));
  await operator.broker.nc.flush();
  broken.add("saga-pay-held");
  const steps = {
    first: work("saga-first", undo("saga-first")),
    kept: work("saga-kept", { needs: "first" }),
    second: work("saga-second", { needs: "kept", ...undo("saga-second") }),
    pay: work("saga-pay-held", { needs: "second" }),
    other: work("saga-other-held", undo("saga-other")),
    never: work("saga-never", { needs: "pay" }),
  };
  const run = await caller.run({ name: "saga", steps, alert: `http://127.0.0.1:${hookPort}/` });
  await until(() => sent("saga-").length === 5);
  gateOf("saga-pay-held").open();

  expect((await failureOf(run.result())).message).toMatch(/The step "pay" failed: .*saga-pay-held is broken/);
  expect(sent("saga-").slice(5)).toEqual(["undo saga-second", "undo saga-first"]);
  expect(await statesOf(run)).toEqual({
    first: "compensated",
    kept: "completed",
    second: "compensated",
    pay: "failed",
    other: "cancelled",
    never: "pending",
  });
  const alert = { id: run.id, workflow: "saga", step: "pay", compensated: ["first", "second"] };
  await until(() => hooks.length > 0 && events.length > 0);
  expect([hooks, events]).toMatchObject([[{ type: "run.failed", data: alert }], [alert]]);

  broken.clear();
  gateOf("saga-other-held").open();
  await run.retry();
  expect(await run.result()).toMatchObject({ kept: "saga-kept", never: "saga-never" });
  const again = sent("saga-")
    .slice(7)
    .filter((line) => !line.includes("other"));
  expect(again).toEqual(["work saga-first", "work saga-second", "work saga-pay-held", "work saga-never"]);
  expect(new Set(keys.get("saga-pay-held")).size).toBe(1);
  expect(new Set(keys.get("saga-first")).size).toBe(3);
});

test("a failed compensation does not stop the rest, and each finished item is undone", async () => {
  const compensate = { capability: "undo", input: { name: `${$("result")}${$("index == 1 ? '-bad' : ''")}` } };
  const each = {
    capability: "work",
    for_each: ["item-0", "item-1", "item-bad"],
    concurrency: 1,
    input: { name: $("item") },
    compensate,
  };
  const run = await caller.run({
    steps: { before: work("item-before", undo("item-before")), each: { ...each, needs: "before" } },
  });
  expect((await failureOf(run.result())).message).toContain('"each" failed on item 2');
  expect(sent("item-").slice(4)).toEqual(["undo item-1-bad", "undo item-0", "undo item-before"]);
});

test("a cancel stops queued and running steps, inner workflows too, and compensates", async () => {
  const inner = { steps: { done: work("stop-inner", undo("stop-inner")), busy: work("stop-held", { needs: "done" }) } };
  const steps = {
    done: work("stop-outer", undo("stop-outer")),
    inner: { workflow: inner, needs: "done" },
    later: work("stop-later", { delay: "1h" }),
  };
  const run = await caller.run({ steps });
  await until(() => sent("stop-held").length > 0);
  const later = caller.task((await run.inspect()).steps[2].task_id);
  expect((await run.cancel()).state).toBe("cancelled");
  expect((await later.status()).state).toBe("cancelled");
  await until(async () => (await run.inspect()).phase === "ended");
  expect(sent("stop-").slice(3)).toEqual(["undo stop-inner", "undo stop-outer"]);
});

test("a run pauses at a breakpoint, shows its context, and resumes", async () => {
  const steps = { a: work("break-a"), b: work("break-b", { needs: "a" }) };
  const run = await caller.run({ steps }, null, { breakBefore: "b" });
  await reaches(run, "input_required");
  expect((await run.inspect()).steps).toMatchObject([{ result: "break-a" }, { state: "paused" }]);
  expect(sent("break-b")).toEqual([]);
  expect((await failureOf(run.resume("a"))).code).toBe("CONFLICT");
  await run.resume();
  expect(await run.result()).toEqual({ a: "break-a", b: "break-b" });
  expect((await failureOf(caller.run({ steps }, null, { breakBefore: "c" }))).message).toContain('no step "c"');
});

test("an approval waits for a clear answer; a rejection or silence fails the run", async () => {
  const steps = {
    ok: { approval: `Refund ${$("input")}?` },
    pay: work("ask-pay", { needs: "ok", approval: true, fallback: "echo" }),
  };
  const run = await caller.run({ steps }, 30);
  await reaches(run, "input_required");
  expect((await run.status()).questions).toEqual([{ id: "ok", question: "Refund 30?" }]);
  expect((await failureOf(run.answer("maybe"))).code).toBe("INVALID_INPUT");
  await run.answer({ approved: true, note: "好" });
  await until(async () => (await statesOf(run)).pay === "awaiting_approval");
  await run.answer({ approved: false, reason: "too much" }, "pay");
  expect(await failureOf(run.result())).toMatchObject({
    code: "FORBIDDEN",
    message: expect.stringContaining("too much"),
  });
  expect(sent("ask-")).toEqual([]);

  await run.retry();
  await reaches(run, "input_required");
  await run.answer(true);
  expect(await run.result()).toEqual({ ok: { approved: true, note: "好" }, pay: "ask-pay" });
  expect((await failureOf(resultOf({ steps: { ok: { approval: true, timeout: "100ms" } } }))).code).toBe("EXPIRED");
});

test("a run's delay, timeout and budget are about the whole run, and its usage is its steps' sum", async () => {
  const delayed = await caller.run({ steps: { a: work("whole-late") } }, null, { delay: "1h" });
  expect(await delayed.inspect()).toMatchObject({ state: "pending", steps: [{ state: "pending" }] });
  expect(await resultOf({ steps: { a: work("whole-soon") } }, null, { delay: 100 })).toEqual({ a: "whole-soon" });
  expect((await failureOf(resultOf({ steps: { a: work("whole-held") } }, null, { timeout: 100 }))).code).toBe(
    "TIMEOUT",
  );
  const spend = (needs) => ({ capability: "work", needs, input: { name: "whole-spend", tokens: 60 } });
  const run = await caller.run({ steps: { a: spend([]), b: spend("a"), c: spend("b") } }, null, {
    budget: "100tokens",
  });
  expect(await run.wait()).toMatchObject({ error: { code: "BUDGET_EXCEEDED" }, usage: { tokens: 120 } });
});

test("one key is one run, and a step's key is one task across runs", async () => {
  const flow = { name: "keyed", steps: { a: work("key-held", { idempotency_key: $("input.order") }) } };
  const runs = await Promise.all(range(6).map(() => caller.run(flow, { order: 7 }, { idempotencyKey: "k" })));
  expect(runs.filter((run) => !run.duplicate)).toHaveLength(1);
  expect((await failureOf(caller.run(flow, { order: 8 }, { idempotencyKey: "k" }))).code).toBe("IDEMPOTENCY_CONFLICT");
  const [replayed, dropped] = await Promise.all([runs[0].replay(), runs[0].replay()]);
  await dropped.cancel();
  await until(async () => (await dropped.inspect()).phase === "ended");
  gateOf("key-held").open();
  expect(await Promise.all([runs[5].result(), replayed.result()])).toEqual([{ a: "key-held" }, { a: "key-held" }]);
  expect(sent("key-")).toHaveLength(1);
});

test("a run keeps the versions that it started with, and a retry goes on inside an inner workflow", async () => {
  const inner = (name) => ({
    steps: { one: work(`${name}-one`), two: work(`${name}-two`, { needs: "one" }) },
    output: $("steps.two"),
  });
  expect(await save("内层", inner("v1"))).toEqual({ name: "内层", version: 1, changed: true });
  expect(await save("内层", inner("v1"))).toMatchObject({ version: 1, changed: false });
  await save("outer", { steps: { sub: { workflow: "内层" } } });
  broken.add("v1-two");
  const run = await caller.run("outer");
  await failureOf(run.result());
  broken.clear();
  await save("内层", inner("v2"));
  await run.retry();
  expect(await run.result()).toEqual({ sub: "v1-two" });
  expect(sent("v1-")).toEqual(["work v1-one", "work v1-two", "work v1-two"]);
  expect(await Promise.all([resultOf("outer"), resultOf("内层@1")])).toEqual([{ sub: "v2-two" }, "v1-two"]);
  expect((await failureOf(save("内层", { steps: { back: { workflow: "outer" } } }))).message).toContain(
    "outer → 内层 → outer",
  );
  expect((await failureOf(caller.run("outr"))).message).toContain('"outer"');
});

test("steps carry the run's trace and submitter, and a handler's path only if a handler started the run", async () => {
  const flow = { steps: { a: { capability: "envelope" } }, output: $("steps.a") };
  const run = await caller.run(flow, null, { priority: "high", tenant: "acme" });
  expect(await run.result()).toMatchObject({
    trace_id: run.traceId,
    parent_id: run.id,
    source_agent: caller.id,
    priority: 8,
    tenant: "acme",
    path: [],
  });
  expect(await caller.call("delegate", flow)).toMatchObject({ source_agent: "worker:flows:1", path: ["delegate"] });
});

test("a high-priority step overtakes a backlog", async () => {
  const started = [];
  const first = gate();
  await mesh.join({
    agentId: "narrow:flows:1",
    capacity: 1,
    capabilities: { narrow: (name) => started.push(name) && first.opened },
  });
  const blocker = await caller.submit("narrow", "blocker", { priority: "low" });
  await until(() => started.length === 1);
  const backlog = await Promise.all(range(50).map((at) => caller.submit("narrow", at, { priority: "low" })));
  const run = await caller.run({
    steps: { a: work("urgent"), b: { capability: "narrow", needs: "a", input: "step", priority: "high" } },
  });
  await until(async () => (await statesOf(run)).b === "running");
  first.open();
  await Promise.all([blocker, run, ...backlog].map((task) => task.result()));
  expect(started.slice(0, 2)).toEqual(["blocker", "step"]);
});

test("steps run under the access policy as the run's submitter", async () => {
  await operator.directory.admin("policy-apply", { allow: [{ callers: "guest:*", capabilities: "echo" }] });
  cleanUp(() => operator.directory.admin("policy-clear", {}));
  const guest = await mesh.join({ agentId: "guest:flows:1", capabilities: { visit: () => 1 } });
  const flow = { name: "policed", steps: { a: { capability: "echo" }, b: work("policed", { needs: "a" }) } };
  const run = await guest.run(flow);
  expect((await failureOf(run.result())).code).toBe("FORBIDDEN");
  expect(await statesOf(run)).toEqual({ a: "completed", b: "failed" });
  expect((await failureOf(guest.run(flow, null, { tenant: "acme" }))).code).toBe("FORBIDDEN");
  const others = await caller.run(flow, null, { idempotencyKey: "theirs" });
  expect((await failureOf(guest.task(others.id).inspect())).code).toBe("FORBIDDEN");
  expect((await failureOf(guest.run(flow, null, { idempotencyKey: "theirs" }))).code).toBe("FORBIDDEN");
});
