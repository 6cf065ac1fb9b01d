import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { z } from "zod";
import { type Handler, type Mesh, NotStartedError, PermanentError, ReachError } from "../../sdk/index.js";
import { startTestMesh, type TestMesh } from "../../sdk/testing.js";
import { cleanUp } from "../support/cleanup.js";
import { until } from "../support/until.js";
import { aborted, collect, gate, MODES } from "./modes.js";

describe.each(Object.entries(MODES))("%s", (_mode, join) => {
  const ID = "worker:测试:one";
  let broker: TestMesh;
  let mesh: Mesh;
  /** What the capabilities `run` and `repeat` do in the current test. */
  let behave: Handler;
  let runs = 0;
  const run = (input, ctx) => {
    runs++;
    return behave(input, ctx);
  };

  beforeAll(async () => {
    broker = await startTestMesh();
    cleanUp(() => broker.close());
    const capabilities = {
      run,
      repeat: { idempotent: true, handler: run },
      回显: (input) => input,
      envelope: (_, { envelope }) => envelope,
      south: { constraints: ["region=south", "floor>=3"], description: "Only upstairs", handler: () => "here" },
      typed: {
        input: z.object({
          text: z
            .string()
            .trim()
            .refine(async (text) => text.length <= 3),
          times: z.coerce.number().default(2),
        }),
        output: z.object({ text: z.string().max(6) }),
        handler: ({ text, times }) => ({ text: text.repeat(times), secret: "is stripped" }),
      },
      loop: (_, { call }) => call("loop"),
    };
    [, mesh] = await Promise.all([join(broker, { agentId: ID, capabilities }), join(broker)]);
    await until(async () => (await mesh.agents()).length === 1);
  });

  beforeEach(() => {
    runs = 0;
  });

  test("values arrive unchanged, by call and by task", async () => {
    const values = [{ id: 9007199254740993n, text: "你好\n🙂", list: [0.1, null] }, "text", 0, false, null];
    for (const value of values) {
      expect(await mesh.call("回显", value)).toEqual(value);
      const task = await mesh.submit("回显", value);
      expect(await task.result()).toEqual(value);
      expect(await task.status({ input: true })).toMatchObject({ state: "completed", input: value, result: value });
    }
    expect(await mesh.call("回显")).toBeNull();
  });

  test("options reach the envelope and the router", async () => {
    const traceId = "0af7651916cd43dd8448eb211c80319c";
    const options = {
      priority: "high",
      tenant: "甲",
      timeout: 30_000,
      traceparent: `00-${traceId}-b7ad6b7169203331-01`,
    };
    const envelope = await mesh.call("envelope", null, options);
    expect(envelope).toMatchObject({
      priority: 8,
      tenant: "甲",
      trace_id: traceId,
      target_agent: ID,
      source_agent: mesh.id,
    });
    expect((await mesh.submit("envelope", null, { traceId, delay: 1, ttl: "1h" })).traceId).toBe(traceId);
    const routing = { attributes: { region: "south", floor: 3 }, requires: ["run", "回显"], target: ID };
    expect(await mesh.call("south", {}, routing)).toBe("here");
    await expect(mesh.call("south", { region: "north" })).rejects.toMatchObject({ code: "NO_CANDIDATE" });
  });

  test("schemas parse the input, check the result and appear on the card", async () => {
    expect(await mesh.call("typed", { text: "  ab  ", times: "3" })).toEqual({ text: "ababab" });
    const refused = { code: "INVALID_INPUT", message: expect.stringContaining("text") };
    await expect(mesh.call("typed", { text: 1 })).rejects.toMatchObject(refused);
    await expect(mesh.call("typed", { text: "abcd" })).rejects.toMatchObject(refused);
    await expect(mesh.call("typed", { text: "abc", times: 9 })).rejects.toMatchObject({
      code: "AGENT_ERROR",
      retryable: false,
    });
    const [card] = await mesh.agents();
    expect(card.capabilities.find(({ name }) => name === "typed")).toMatchObject({
      input_schema: { required: ["text"] },
      output_schema: { properties: { text: { maxLength: 6 } } },
    });
  });

  test.each([
    ["an error, where repeating is safe", "repeat", new Error("boom"), 3, { code: "AGENT_ERROR", retryable: true }],
    ["an error, where it is not", "run", new Error("boom"), 1, { code: "AGENT_ERROR" }],
    ["a PermanentError", "repeat", new PermanentError("boom"), 1, { code: "AGENT_ERROR", retryable: false }],
    ["its own refusal", "repeat", new ReachError("INVALID_INPUT", "boom"), 1, { code: "INVALID_INPUT" }],
  ])("a handler that throws %s", async (_what, capability, thrown, expectedRuns, expected) => {
    behave = () => Promise.reject(thrown);
    const task = await mesh.submit(capability, null, { backoff: [1] });
    await expect(task.result()).rejects.toMatchObject({ ...expected, message: expect.stringContaining("boom") });
    await expect(task.result()).rejects.toBeInstanceOf(ReachError);
    expect(runs).toBe(expectedRuns);
  });

  test("a NotStartedError spends no attempt, even where repeating is not safe", async () => {
    behave = (_, ctx) => (runs === 1 ? Promise.reject(new NotStartedError("no database yet")) : ctx.envelope.attempt);
    expect(await (await mesh.submit("run")).result()).toBe(1);
    expect(runs).toBe(2);
  });

  test("nested work that never started does not make its parent run again or its agent count as down", async () => {
    behave = () => Promise.reject(new ReachError("AGENT_UNAVAILABLE", "the other one is away", { notStarted: true }));
    await expect((await mesh.submit("run")).result()).rejects.toMatchObject({ code: "AGENT_ERROR", notStarted: false });
    expect(runs).toBe(1);
    expect((await mesh.agents())[0].status).toBe("active");
  });

  test("a handler's slip in nested work is not blamed on its caller", async () => {
    for (const nested of [["nobody"], ["typed", {}], ["回显", null, { prority: 1 }]]) {
      behave = (_, ctx) => ctx.call(...nested);
      await expect(mesh.call("run")).rejects.toMatchObject({ code: "AGENT_ERROR", retryable: false });
    }
  });

  test("a loop ends with the code of its innermost call", async () => {
    await expect(mesh.call("loop")).rejects.toMatchObject({ code: "DELEGATION_LIMIT" });
  });

  test("nested calls and tasks inherit from their parent", async () => {
    behave = async (_, { call, submit }) => [await call("envelope"), await (await submit("envelope")).result()];
    const task = await mesh.submit("run", null, { priority: 9, tenant: "乙" });
    const inherited = { parent_id: task.id, trace_id: task.traceId, priority: 9, tenant: "乙", path: ["run"] };
    expect(await task.result()).toMatchObject([inherited, inherited]);
    await until(async () => (await mesh.tasks({ parentId: task.id })).length === 1);
  });

  test("a stream gives chunks in order while the handler runs, and then the result", async () => {
    const firstRead = gate();
    behave = async (_, { emit }) => {
      emit("第一");
      await firstRead.opened;
      for (let n = 0; n < 20; n++) emit({ n });
      return "done";
    };
    const stream = mesh.stream("run");
    const chunks = [];
    for await (const chunk of stream) firstRead.open(chunks.push(chunk));
    expect(chunks).toEqual(["第一", ...Array.from({ length: 20 }, (_, n) => ({ n }))]);
    expect(await stream.result()).toBe("done");
  });

  test("a burst of small and large chunks arrives whole, ahead of the result", async () => {
    const sent = Array.from({ length: 300 }, (_, n) => `${n}\n${"中".repeat(n % 50 === 7 ? 70_000 : n)}`);
    behave = async (_, { emit }) => {
      for (const chunk of sent) await emit(chunk);
    };
    expect(await collect(mesh.stream("run"))).toEqual(sent);
  });

  test("a stream never joins the chunks of two attempts unannounced", async () => {
    const read = async (options, emittingAttempts = 2) => {
      const firstRead = gate();
      behave = async (_, { emit, envelope }) => {
        if (envelope.attempt <= emittingAttempts) await emit(envelope.attempt);
        if (envelope.attempt === 1) throw await firstRead.opened.then(() => new Error("midway"));
      };
      const seen = [];
      for await (const chunk of mesh.stream("repeat", null, { backoff: 1, ...options?.(seen) })) {
        firstRead.open(seen.push(chunk));
      }
      return seen;
    };
    expect(await read((seen) => ({ onRestart: () => seen.push("restart") }))).toEqual([1, "restart", 2]);
    await expect(read()).rejects.toThrow(/onRestart/);
    // A retry that sends no chunk makes the first attempt's void too, also where the call runs as a task.
    for (const idempotencyKey of [undefined, crypto.randomUUID()]) {
      expect(await read((seen) => ({ idempotencyKey, onRestart: () => seen.push("restart") }), 1)).toEqual([
        1,
        "restart",
      ]);
    }
  });

  test("a signal, a timeout, a failing reader and leaving a stream each abort the handler", async () => {
    let reasons = 0;
    behave = async (_, { emit, signal }) => {
      emit("started");
      expect(await aborted(signal)).toBeInstanceOf(ReachError);
      reasons++;
    };
    const controller = new AbortController();
    const call = mesh.call("run", null, { signal: controller.signal, onChunk: () => controller.abort() });
    await expect(call).rejects.toMatchObject({ code: "CANCELLED" });
    for await (const _ of mesh.stream("run")) break;
    await expect(mesh.call("run", null, { timeout: 200 })).rejects.toMatchObject({ code: "TIMEOUT" });
    const onChunk = () => JSON.parse("the reader's slip");
    await expect(mesh.call("run", null, { onChunk })).rejects.toMatchObject({ code: "INTERNAL" });
    await until(() => runs >= 3 && reasons === runs);
  });

  test("one key gives one task", async () => {
    behave = () => "once";
    const idempotencyKey = "订单 42&x=1";
    const first = await mesh.submit("run", { a: 1 }, { idempotencyKey });
    const second = await mesh.submit("run", { a: 1 }, { idempotencyKey });
    expect([first.duplicate, second.duplicate, second.id]).toEqual([false, true, first.id]);
    expect(await mesh.call("run", { a: 1 }, { idempotencyKey })).toBe("once");
    await expect(mesh.submit("run", { a: 2 }, { idempotencyKey })).rejects.toMatchObject({
      code: "IDEMPOTENCY_CONFLICT",
    });
    expect(runs).toBe(1);
  });

  test("a task is waited for, cancelled, listed, retried and replayed", async () => {
    const stopped = gate();
    behave = (_, { signal }) => (runs === 1 ? aborted(signal).then(stopped.open) : runs);
    const task = mesh.task((await mesh.submit("run")).id);
    await until(() => runs === 1);
    expect((await task.wait(10)).result).toBeUndefined();
    await expect(task.result({ signal: AbortSignal.timeout(10) })).rejects.toMatchObject({ code: "CANCELLED" });
    await task.cancel();
    expect(await stopped.opened).toMatchObject({ code: "CANCELLED" });
    expect((await task.wait()).state).toBe("cancelled");
    await until(async () => (await mesh.tasks({ state: "cancelled", capability: "RUN" }))[0].id === task.id);
    await task.retry();
    expect(await task.result()).toBe(2);
    const again = await task.replay();
    expect(again.id).not.toBe(task.id);
    expect(await again.result()).toBe(3);
    await expect(mesh.task("no-such-task").status()).rejects.toMatchObject({ code: "NOT_FOUND" });
  });

  test("a task asks, reports usage and can be followed from any event", async () => {
    behave = async (_, { ask, emit, usage }) => {
      emit("a");
      emit("b");
      usage({ inputTokens: 3, outputTokens: 4, cost: 0.1, currency: "cny" });
      usage({ cost: 0.2, currency: "CNY" });
      return ask({ text: "继续?" }, { id: "go-on" });
    };
    const task = await mesh.submit("run");
    await until(async () => (await task.status()).state === "input_required");
    expect((await task.status()).questions).toEqual([{ id: "go-on", question: { text: "继续?" } }]);
    await task.answer({ yes: true }, "go-on");
    const events = await collect(task.events());
    expect(events.at(-1).task).toMatchObject({ result: { yes: true }, usage: { tokens: 7, CNY: 0.3 } });
    const [a, b] = events.filter(({ type }) => type === "chunk");
    expect([a, b]).toMatchObject([{ chunk: "a", attempt: 1 }, { chunk: "b" }]);
    expect((await collect(task.events({ after: a.id }))).filter(({ type }) => type === "chunk")).toEqual([b]);
  });

  test("a cancel leaves no unhandled rejection from a question that is not awaited yet", async () => {
    const [ended, key] = [gate(), 2n ** 63n + BigInt(Date.now())];
    behave = async (_, ctx) => {
      const [first, second] = [ctx.ask("Colour?"), ctx.ask("Size?")];
      return [await first.finally(ended.open), await second];
    };
    const task = await mesh.submit("run", null, { idempotencyKey: key, attributes: { user: 2n ** 63n } });
    await until(async () => (await task.status()).questions?.length === 2);
    expect(await task.cancel()).toMatchObject({ state: "cancelled", idempotency_key: String(key) });
    await ended.opened;
  });

  test("broadcast, agents and ping", async () => {
    expect(await mesh.broadcast("回显", { a: 1 })).toEqual([{ agent: ID, result: { a: 1 } }]);
    expect(await mesh.broadcast("typed", {})).toMatchObject([{ agent: ID, error: { code: "INVALID_INPUT" } }]);
    expect(await mesh.agents({ all: true })).toMatchObject([{ agent_id: ID, status: "active" }]);
    expect(await mesh.ping(ID)).toMatchObject({ agent: ID, ms: expect.any(Number) });
  });

  test.each([
    [{ prioritty: 1 }, /"prioritty" is not an option.*"priority"/],
    [{ idempotency_key: "k" }, /"idempotencyKey"/],
    [{ timeout: "30" }, /timeout: 30 has no unit/],
    [{ signal: true }, /signal: must be an AbortSignal/],
  ])("the options %j are refused by name", async (options, message) => {
    for (const verb of ["call", "submit", "broadcast"])
      await expect(mesh[verb]("run", null, options)).rejects.toThrow(message);
    expect(runs).toBe(0);
  });

  test("what JSON cannot hold is refused on either side", async () => {
    const circle = { circle: {} };
    circle.circle = circle;
    await expect(mesh.call("run", circle)).rejects.toMatchObject({ code: "INVALID_INPUT" });
    for (const lossy of [new Map([[1, 2]]), new Set([1]), Promise.resolve(1)]) {
      await expect(mesh.call("run", { a: [lossy] })).rejects.toThrow(lossy.constructor.name);
    }
    behave = () => circle;
    await expect(mesh.call("repeat")).rejects.toMatchObject({ code: "AGENT_ERROR", retryable: false });
    expect(runs).toBe(1);
  });

  test("close lets running work finish, and does not wait for a person's answer", async () => {
    const [started, released] = [gate(), gate()];
    const slow = async (_, ctx) => {
      await released.opened.then(started.open());
      return ctx.call("回显", "finished");
    };
    const asks = { idempotent: true, handler: (_, ctx) => ctx.ask("Who?") };
    const agent = await join(broker, { agentId: "leaver:test:one", capabilities: { slow, asks } });
    const [task, paused] = [await mesh.submit("slow"), await mesh.submit("asks", null, { backoff: 1 })];
    await started.opened;
    await until(async () => (await paused.status()).state === "input_required");
    const closed = agent.close();
    released.open();
    expect(await task.result()).toBe("finished");
    await closed;
    await expect(agent.call("回显")).rejects.toBeInstanceOf(ReachError);

    await MODES.embedded(broker, { agentId: "leaver:test:two", capabilities: { slow, asks } });
    expect(await paused.status()).toMatchObject({ state: "input_required", attempt: 1 });
    await paused.answer("Me");
    expect(await paused.result()).toBe("Me");
  });
});
