import { beforeAll, expect, test } from "vitest";
import { NotStartedError, PermanentError } from "../../sdk/index.js";
import { aborted, failureOf, gate, range, reaches, testMesh } from "../support/mesh.js";
import { faultyLink } from "../support/proxy.js";
import { until } from "../support/until.js";

let mesh;
let caller;
let other;
beforeAll(async () => {
  mesh = await testMesh({ lease: "2s" });
  [caller, other] = await Promise.all([mesh.join(), mesh.join()]);
});

const statesOf = async (task) => {
  const states = [];
  for await (const event of task.events()) if (event.type === "state") states.push(event.task.state);
  return states;
};

test("a task's result is stored, and any sidecar can wait for it", async () => {
  await mesh.join({ agentId: "echo:t:1", capabilities: { echo: (input) => input } });
  const input = { id: -9223372036854775808n, text: "订单" };
  const task = await caller.submit("echo", input);
  expect(await other.task(task.id).result()).toEqual(input);
  expect(await task.result()).toEqual(input);
  expect(await task.status()).toMatchObject({ state: "completed", attempt: 1, agent: "echo:t:1" });
  expect(await statesOf(task)).toEqual(["routing", "ack_received", "completed"]);
  expect((await failureOf(other.task("nothing").status())).code).toBe("NOT_FOUND");
});

test("with capacity 1 and 50 low tasks queued, more urgent work starts next, whatever its kind", async () => {
  const first = gate();
  const order = [];
  const handler = async ({ name }) => {
    order.push(name);
    await first.opened;
  };
  await mesh.join({ agentId: "one:t:1", capacity: 1, capabilities: { bulk: handler, other: handler } });
  const tasks = [await caller.submit("bulk", { name: "first" }, { priority: "low" })];
  await until(() => order.length === 1);
  for (const n of range(50)) tasks.push(await caller.submit("bulk", { name: n }, { priority: "low" }));
  const call = caller.call("bulk", { name: "call 6" }, { priority: 6 });
  tasks.push(await caller.submit("bulk", { name: "task 5" }, { priority: 5 }));
  tasks.push(await caller.submit("bulk", { name: "task 8" }, { priority: "high" }));
  tasks.push(await caller.submit("other", { name: "other 10" }, { priority: 10 }));
  await caller.ping("one:t:1");
  first.open();
  await Promise.all([call, ...tasks.map((task) => task.result())]);
  expect(order).toEqual(["first", "other 10", "task 8", "call 6", "task 5", ...range(50)]);
});

test("an urgent task that is accepted just before the slot comes free still starts next", async () => {
  const link = await faultyLink(mesh.broker.url);
  const first = gate();
  const order = [];
  const race = ({ name }) => order.push(name) && first.opened;
  const remote = { natsUrl: link.url, natsCreds: mesh.broker.operatorCreds };
  await mesh.join({ agentId: "race:t:1", ...remote, capacity: 1, capabilities: { race } });
  const tasks = [];
  for (const name of ["first", "low"]) tasks.push(await caller.submit("race", { name }, { priority: "low" }));
  await until(() => order.length === 1);
  await caller.ping("race:t:1");
  // The agent hears nothing more from the broker until it has asked for its next low task.
  link.stallUntil(/CONSUMER\.MSG\.NEXT\S+_2 /);
  tasks.push(await caller.submit("race", { name: "high" }, { priority: "high" }));
  first.open();
  await Promise.all(tasks.map((task) => task.result()));
  expect(order).toEqual(["first", "high", "low"]);
});

test("one key gives one task through any sidecar, and another payload under it is a conflict", async () => {
  const keys = [];
  await mesh.join({
    agentId: "order:t:1",
    capabilities: { order: (_, ctx) => keys.push(ctx.envelope.idempotency_key) },
  });
  const idempotencyKey = "订单 #42: a.b > *\n";
  const submit = (n) =>
    (n % 2 ? caller : other).submit("order", n % 3 ? { a: 1, b: 2 } : { b: 2, a: 1 }, { idempotencyKey });
  const tasks = await Promise.all(range(100).map(submit));
  expect(new Set(tasks.map((task) => task.id)).size).toBe(1);
  expect(tasks.filter((task) => !task.duplicate)).toHaveLength(1);
  await Promise.all(tasks.map((task) => task.result()));
  expect(await caller.call("order", { a: 1, b: 2 }, { idempotencyKey })).toBe(1);
  expect(keys).toEqual([idempotencyKey]);
  expect((await failureOf(caller.submit("order", { a: 2 }, { idempotencyKey }))).code).toBe("IDEMPOTENCY_CONFLICT");
  expect((await caller.submit("order", { a: 2 }, { idempotencyKey, tenant: "b" })).duplicate).toBe(false);
});

test("a keyed call that times out leaves its work running, and a repeat gets the result", async () => {
  const hold = gate();
  let runs = 0;
  await mesh.join({ agentId: "render:t:1", capabilities: { render: () => hold.opened.then(() => ++runs) } });
  for (const sender of [caller, other]) {
    const error = await failureOf(sender.call("render", {}, { idempotencyKey: "film", timeout: 400, ttl: "1m" }));
    expect(error).toMatchObject({ code: "TIMEOUT", message: expect.stringContaining("same key") });
  }
  hold.open();
  expect(await caller.call("render", {}, { idempotencyKey: "film" })).toBe(1);
});

test("a reader cannot resume after an event that has not happened", async () => {
  await mesh.join({ agentId: "someday:t:1", capabilities: { someday: () => 1 } });
  const task = await caller.submit("someday", {}, { delay: "1h" });
  const first = task.events({ after: "99999999-0" })[Symbol.asyncIterator]().next();
  expect((await failureOf(first)).code).toBe("INVALID_INPUT");
});

test("a failed task is not repeated by default, keeps input and reason, and can be listed, retried and replayed", async () => {
  const keys = [];
  const charge = (_, ctx) => {
    if (keys.push(ctx.envelope.idempotency_key) === 1) throw new Error("the card reader broke");
    return "charged";
  };
  await mesh.join({ agentId: "charge:t:1", capabilities: { charge } });
  const task = await caller.submit("charge", { amount: 5 });
  expect((await failureOf(task.result())).message).toMatch(/card reader broke.*idempotent.*retries/);
  expect(await task.status({ input: true })).toMatchObject({ state: "failed", input: { amount: 5 } });
  expect((await other.tasks({ state: "failed", capability: "charge" })).map(({ id }) => id)).toEqual([task.id]);
  await other.task(task.id).retry();
  expect(await task.result()).toBe("charged");
  expect((await failureOf(task.retry())).code).toBe("CONFLICT");
  const replayed = await task.replay();
  await replayed.result();
  expect(keys).toEqual([task.id, task.id, replayed.id]);
  expect(replayed.id).not.toBe(task.id);
});

test("idempotent work is retried twice, on another instance; a permanent error is not", async () => {
  const runs = { flaky: [], permanent: [] };
  const offer = (n) => ({
    idempotent: true,
    handler: ({ kind }) => {
      runs[kind].push(n);
      throw kind === "flaky" ? new Error("again") : new PermanentError("never");
    },
  });
  for (const n of [1, 2]) await mesh.join({ agentId: `retry:t:${n}`, capabilities: { retried: offer(n) } });
  for (const kind of Object.keys(runs))
    await failureOf((await caller.submit("retried", { kind }, { backoff: [0] })).result());
  expect(runs.permanent).toHaveLength(1);
  expect(runs.flaky.join("")).toMatch(/^(121|212)$/);
});

test("a handler that did nothing spends no attempt, and its backoff uses no slot", async () => {
  const events = [];
  const handler = ({ name }) => {
    events.push(name);
    if (name === "early" && !events.includes("later")) throw new NotStartedError("not yet");
  };
  await mesh.join({ agentId: "early:t:1", capacity: 1, capabilities: { early: handler } });
  const early = await caller.submit("early", { name: "early" });
  await until(() => events.length >= 2);
  await caller.submit("early", { name: "later" });
  expect(await early.wait("30s")).toMatchObject({ state: "completed", attempt: 1 });
});

test("the request's timeout overrides the capability's, and a hung handler frees its slot", async () => {
  const stuck = { timeout: 100, handler: ({ ms }) => new Promise((resolve) => ms && setTimeout(resolve, ms, "done")) };
  await mesh.join({ agentId: "stuck:t:1", capacity: 1, capabilities: { stuck } });
  const error = await failureOf((await caller.submit("stuck", {})).result());
  expect(error).toMatchObject({ code: "TIMEOUT", message: expect.stringContaining("100ms") });
  expect(await (await caller.submit("stuck", { ms: 300 }, { timeout: "30s" })).result()).toBe("done");
});

test("a delayed task waits, and one that cannot start within its ttl expires", async () => {
  const hold = gate();
  const started = [];
  const timed = async ({ name }) => {
    started.push([name, performance.now()]);
    if (name === "holder") await hold.opened;
  };
  await mesh.join({ agentId: "timed:t:1", capacity: 1, capabilities: { timed } });
  const before = performance.now();
  const delayed = await caller.submit("timed", { name: "delayed" }, { delay: 500 });
  await delayed.result();
  expect(started[0][1] - before).toBeGreaterThan(490);
  await caller.submit("timed", { name: "holder" });
  const late = await caller.submit("timed", { name: "late" }, { ttl: 300 });
  expect((await failureOf(late.result())).code).toBe("EXPIRED");
  hold.open();
  await (await caller.submit("timed", { name: "last" })).result();
  expect(started.map(([name]) => name)).toEqual(["delayed", "holder", "last"]);
});

test("a task for a known capability waits for an agent; an unknown capability is refused", async () => {
  const first = await mesh.join({ agentId: "away:t:1", capabilities: { sometimes: () => "old" } });
  await first.close();
  await until(async () => !(await caller.agents()).some((card) => card.agent_id === "away:t:1"));
  const task = await caller.submit("sometimes", {});
  await mesh.join({ agentId: "back:t:1", capabilities: { sometimes: () => "new" } });
  expect(await task.result()).toBe("new");
  const error = await failureOf(caller.submit("sometime", {}));
  expect(error).toMatchObject({ code: "NO_CANDIDATE", message: expect.stringContaining("sometimes") });
});

test("a queue near its limit refuses low priority first", async () => {
  const hold = gate();
  await mesh.join({ agentId: "full:t:1", capacity: 1, backlogLimit: 20, capabilities: { full: () => hold.opened } });
  await reaches(await caller.submit("full", {}), "ack_received");
  const outcomes = await Promise.allSettled(range(30).map(() => caller.submit("full", {}, { priority: "low" })));
  expect(outcomes.filter(({ status }) => status === "fulfilled")).toHaveLength(12);
  expect(outcomes.at(-1).reason).toMatchObject({ code: "BUSY", retryAfterMs: expect.any(Number) });
  const urgent = await caller.submit("full", {}, { priority: "high" });
  hold.open();
  await urgent.result();
});

test("a cancel stops running work and keeps queued work from starting", async () => {
  const events = [];
  const long = ({ name }, ctx) => {
    events.push(name);
    return name === "last" ? name : aborted(ctx.signal).finally(() => events.push(ctx.signal.reason.code));
  };
  await mesh.join({ agentId: "long:t:1", capacity: 1, capabilities: { long } });
  const running = await caller.submit("long", { name: "running" });
  const queued = await caller.submit("long", { name: "queued" });
  await until(() => events.length === 1);
  for (const task of [queued, running]) expect((await other.task(task.id).cancel()).state).toBe("cancelled");
  expect((await failureOf(running.result())).code).toBe("CANCELLED");
  await (await caller.submit("long", { name: "last" })).result();
  expect(events).toEqual(["running", "CANCELLED", "last"]);
});

test("urgent work interrupts only preemptible work, which requeues without spending an attempt", async () => {
  const events = [];
  const hold = gate();
  const handler = async ({ name }, ctx) => {
    const again = events.includes(name);
    events.push(name);
    if (name !== "urgent" && !again) await Promise.race([hold.opened, aborted(ctx.signal)]);
  };
  await mesh.join({
    agentId: "pre:t:1",
    capacity: 2,
    capabilities: { soft: { preemptible: true, handler }, hard: handler },
  });
  const hard = await caller.submit("hard", { name: "hard" }, { priority: 1 });
  await until(() => events.length === 1);
  const soft = await caller.submit("soft", { name: "soft" }, { priority: 3 });
  await until(() => events.length === 2);
  await (await caller.submit("hard", { name: "urgent" }, { priority: 9 })).result();
  expect(await soft.wait("30s")).toMatchObject({ state: "completed", attempt: 1 });
  hold.open();
  await hard.result();
  expect(events).toEqual(["hard", "soft", "urgent", "soft"]);
});

test("the chunks of preempted work are not joined to those of its rerun, which still needs no retry", async () => {
  let runs = 0;
  const handler = async (_, { emit, signal }) => {
    await emit(++runs);
    if (runs === 1) await aborted(signal);
  };
  const capabilities = { tell: { preemptible: true, handler }, interrupt: () => null };
  await mesh.join({ agentId: "teller:t:1", capacity: 1, capabilities });
  const task = await caller.submit("tell", null, { priority: "low", retries: 0 });
  const attempts = [];
  for await (const event of task.events()) {
    if (event.type === "chunk" && attempts.push(event.attempt) === 1)
      await caller.submit("interrupt", null, { priority: "high" });
  }
  expect([attempts, (await task.status()).state]).toEqual([[1, 2], "completed"]);
});

test("a question frees the slot and stops the clock, and its answer resumes the same handler", async () => {
  let entered = 0;
  const approve = async ({ ask }, ctx) =>
    ask ? [++entered, await ctx.ask("Pay 5 USD?"), await ctx.ask("Pay 5 USD?")] : "plain";
  await mesh.join({ agentId: "ask:t:1", capacity: 1, capabilities: { approve } });
  const task = await caller.submit("approve", { ask: true }, { timeout: "1s" });
  await reaches(task, "input_required");
  expect(await (await caller.submit("approve", {}, { delay: "1100ms" })).result()).toBe("plain");
  await other.task(task.id).answer("yes");
  await until(async () => (await task.status()).questions.length === 2);
  await task.answer("no");
  expect(await task.result()).toEqual([1, "yes", "no"]);
  expect((await failureOf(task.answer("again"))).code).toBe("CONFLICT");
  expect((await failureOf(caller.call("approve", { ask: true }))).message).toMatch(/Submit the work as a task/);
});

test("a question that is asked just as an earlier one is answered does not lose the handler", async () => {
  const answering = range(40).map(gate);
  const twice = ({ n }, ctx) => {
    const later = answering[n].opened.then(() => ctx.ask("Size?", { id: "size" }));
    return Promise.all([ctx.ask("Colour?", { id: "colour" }), later]);
  };
  await mesh.join({ agentId: "twice:t:1", capabilities: { twice } });
  const converse = async (n) => {
    const task = await caller.submit("twice", { n });
    await reaches(task, "input_required");
    await task.answer(n, "colour");
    answering[n].open();
    await until(async () => (await task.status()).questions.length === 2);
    await task.answer(-n - 1, "size");
    return task.result();
  };
  expect(await Promise.all(range(40).map(converse))).toEqual(range(40).map((n) => [n, -n - 1]));
});

test.each([50_000, 349_000, 350_000, 3_500_000])(
  "an input, chunk, result and error of %i Chinese characters",
  async (length) => {
    const text = "汉字".repeat(length / 2);
    let runs = 0;
    const big = async (input, ctx) => {
      runs++;
      if (input.fail) throw new Error(input.text);
      await ctx.emit(input.text);
      return input.text;
    };
    await mesh.join({ agentId: `big:t:${length}`, capabilities: { [`big${length}`]: big } });
    const chunks = [];
    const called = await caller.call(`big${length}`, { text }, { onChunk: (chunk) => chunks.push(chunk) });
    const task = await caller.submit(`big${length}`, { text });
    for await (const event of other.task(task.id).events()) if (event.type === "chunk") chunks.push(event.chunk);
    expect([called, await task.result(), ...chunks].map((one) => one === text)).toEqual([true, true, true, true]);
    const failed = await caller.submit(`big${length}`, { text, fail: true });
    for (const error of [
      await failureOf(failed.result()),
      await failureOf(caller.call(`big${length}`, { text, fail: true })),
    ]) {
      expect(error).toMatchObject({ code: "AGENT_ERROR", message: expect.stringMatching(/汉字汉字.*were cut/) });
    }
    expect(runs).toBe(4);
  },
);

test("a payload past 64 MiB is refused at once, as an input or as a result", async () => {
  const huge = "x".repeat(64 * 1024 * 1024);
  let runs = 0;
  await mesh.join({ agentId: "huge:t:1", capabilities: { huge: { idempotent: true, handler: () => ++runs && huge } } });
  expect((await failureOf(caller.submit("huge", huge))).code).toBe("PAYLOAD_TOO_LARGE");
  expect((await failureOf((await caller.submit("huge", {})).result())).code).toBe("PAYLOAD_TOO_LARGE");
  expect(runs).toBe(1);
});

test("an instance that fails every task rests, and leaves most of a backlog to its sibling", async () => {
  const hold = gate();
  const broken = () => Promise.reject(new Error("broken"));
  await mesh.join({ agentId: "rests:t:good", capacity: 1, capabilities: { rests: () => hold.opened } });
  const bad = await mesh.join({ agentId: "rests:t:bad", capacity: 1, capabilities: { rests: broken } });
  await until(async () => (await bad.agents()).filter(({ agent_id }) => agent_id.startsWith("rests:")).length === 2);
  const tasks = await Promise.all(range(100).map((n) => caller.submit("rests", n)));
  const failures = async () =>
    (await Promise.all(tasks.map((task) => task.status()))).filter(({ error }) => error).length;
  await until(async () => (await failures()) >= 5);
  hold.open("done");
  await Promise.allSettled(tasks.map((task) => task.result()));
  expect(await failures()).toBeLessThan(30);
});

test("a delayed call's task cannot start after its caller has given up", async () => {
  await (await mesh.join({ agentId: "absent:t:1", capabilities: { absent: () => 1 } })).close();
  const options = { idempotencyKey: "late", delay: "300ms", timeout: "100ms" };
  await failureOf(caller.call("absent", null, options));
  const task = await caller.submit("absent", null, { idempotencyKey: "late" });
  expect((await failureOf(task.result())).message).toContain("ttl of 100ms");
});
