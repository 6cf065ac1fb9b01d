import { beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { aborted, failureOf, gate, range, reaches } from "../support/mesh.js";
import { until } from "../support/until.js";
import { federate, federatedMesh } from "./support.js";

let eu;
let us;
let link;
const starts: string[] = [];
const stops: string[] = [];
const gates = new Map();
const gateOf = (name) => gates.get(name) ?? gates.set(name, gate()).get(name);
const startsOf = (name) => starts.filter((one) => one === name).length;
const envelopes = [];

beforeAll(async () => {
  [eu, us] = await Promise.all([federatedMesh("eu", { max_depth: "6" }), federatedMesh("us", { max_depth: "6" })]);
  const capabilities = {
    echo: (input) => input,
    shared: () => "eu",
    envelope: (_, ctx) => ctx.envelope,
    translate: {
      input: z.object({ text: z.string() }),
      constraints: ["language=zh"],
      idempotent: true,
      handler: () => "你好",
    },
    async write({ count }, ctx) {
      for (const at of range(count)) await ctx.emit(at);
      await ctx.usage({ tokens: 7, cost: 0.1 });
      return "done";
    },
    async hold({ name }, ctx) {
      starts.push(name);
      ctx.signal.addEventListener("abort", () => stops.push(name));
      await ctx.emit("before");
      await Promise.race([gateOf(name).opened, aborted(ctx.signal)]);
      await ctx.emit("after");
      return name;
    },
    async approve(_, ctx) {
      await ctx.usage({ tokens: 1 });
      const answers = [await ctx.ask("first?"), await ctx.ask("second?")];
      await ctx.usage({ tokens: 2 });
      return answers;
    },
    flaky: {
      idempotent: true,
      handler({ name, failures }, ctx) {
        starts.push(name);
        envelopes.push({ name, ...ctx.envelope });
        if (startsOf(name) <= failures) throw new Error("not yet");
        return startsOf(name);
      },
    },
    ping: (input, ctx) => ctx.call("pong", input),
  };
  await eu.join({ agentId: "worker:eu:1", capabilities });
  await eu.join({
    agentId: "japanese:eu:1",
    capabilities: {
      translate: { ...capabilities.translate, constraints: ["language=ja"], handler: () => "こんにちは" },
    },
  });
  await us.join({
    agentId: "worker:us:1",
    capacity: 1,
    capabilities: { shared: () => "us", pong: (input, ctx) => ctx.call("ping", input) },
  });
  link = await federate(eu, Object.keys(capabilities), us, ["pong"]);
  await Promise.all([us.sees("eu", "echo"), eu.sees("us", "pong")]);
});

test("an export keeps its constraints, schema and idempotence, and ranks after local agents", async () => {
  const offers = us.cardOf("eu").capabilities.filter(({ name }) => name === "translate");
  expect(offers.map(({ constraints }) => constraints)).toEqual([["language=ja"], ["language=zh"]]);
  expect(offers[0]).toMatchObject({ idempotent: true, input_schema: { required: ["text"] } });
  expect(await us.client.call("translate", { text: "hi", language: "zh" })).toBe("你好");
  const japanese = { attributes: { language: "ja" } };
  expect(await us.client.call("translate", { text: "hi" }, japanese)).toBe("こんにちは");
  expect(await (await us.client.submit("translate", { text: "hi" }, japanese)).result()).toBe("こんにちは");
  expect((await failureOf(us.client.call("translate", { text: "hi", language: "de" }))).code).toBe("NO_CANDIDATE");
  expect((await failureOf(us.client.call("translate", { language: "zh" }))).code).toBe("INVALID_INPUT");
  for (const _ of range(10)) expect(await us.client.call("shared", {})).toBe("us");
  expect(await us.client.call("shared", {}, { target: "peer:mesh:eu" })).toBe("eu");
});

test("work arrives as the peer's, with its trace, priority and remaining time but no tenant", async () => {
  const traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
  const options = { traceId, priority: 8, timeout: "30s", tenant: "acme" };
  const task = await us.client.submit("envelope", {}, options);
  for (const envelope of [await us.client.call("envelope", {}, options), await task.result()]) {
    const known = { source_agent: "peer:mesh:us", trace_id: traceId, priority: 8, tenant: "default", parent_id: null };
    expect(envelope).toMatchObject(known);
    expect(Date.parse(envelope.expires_at) - Date.now()).toBeLessThanOrEqual(30_000);
  }
});

test("payloads cross unchanged, however large", async () => {
  const payload = { id: 2n ** 63n - 1n, text: "汉字\n".repeat(140_000) };
  expect(await us.client.call("echo", payload)).toEqual(payload);
  expect(await (await us.client.submit("echo", payload)).result()).toEqual(payload);
});

test("chunks keep their order and usage is counted once", async () => {
  const chunks = [];
  await us.client.call("write", { count: 300 }, { onChunk: (chunk) => chunks.push(chunk) });
  expect(chunks).toEqual(range(300));
  const task = await us.client.submit("write", { count: 300 });
  const stored = [];
  for await (const event of task.events()) if (event.type === "chunk") stored.push(event.chunk);
  expect(stored).toEqual(range(300));
  expect((await task.status()).usage).toEqual({ tokens: 7, USD: 0.1 });
});

test("questions come back and answers go over", async () => {
  const task = await us.client.submit("approve", {});
  for (const [question, answer] of [
    ["first?", "是"],
    ["second?", "no"],
  ]) {
    await until(async () => (await task.status()).questions?.at(-1).question === question);
    await task.answer(answer);
  }
  expect(await task.result()).toEqual(["是", "no"]);
  expect((await task.status()).usage).toEqual({ tokens: 3 });
});

test("a cancel or a timeout stops the remote handler", async () => {
  const leave = new AbortController();
  const call = failureOf(us.client.call("hold", { name: "left" }, { signal: leave.signal }));
  const task = await us.client.submit("hold", { name: "cancelled" });
  const late = await us.client.submit("hold", { name: "late" }, { timeout: "200ms" });
  await until(() => startsOf("left") && startsOf("cancelled"));
  leave.abort();
  await task.cancel();
  expect((await call).code).toBe("CANCELLED");
  expect((await failureOf(late.result())).code).toBe("TIMEOUT");
  await until(() => ["left", "cancelled", "late"].every((name) => stops.includes(name)));

  gateOf("cancelled").open();
  await task.retry();
  expect(await task.result()).toBe("cancelled");
});

test("retries do not multiply, and every attempt has the same key", async () => {
  const options = { backoff: ["10ms"] };
  expect(await us.client.call("flaky", { name: "call", failures: 2 }, options)).toBe(3);
  const task = await us.client.submit("flaky", { name: "task", failures: 4 }, options);
  expect((await failureOf(task.result())).message).toContain('In the mesh "eu": ');
  expect(startsOf("task")).toBe(3);
  await task.retry();
  expect(await task.result()).toBe(5);
  expect(new Set(envelopes.map(({ name, idempotency_key }) => name + idempotency_key)).size).toBe(2);
});

test("a loop between two meshes ends, even through an agent with one slot", async () => {
  const error = await failureOf(us.client.call("ping", {}));
  expect(error.code).toBe("DELEGATION_LIMIT");
  expect(error.message).toContain("ping → pong → ping → pong → ping → pong → ping → pong.");
});

test("with the link cut, remote calls fail, local ones go on, and tasks finish once it is back", async () => {
  const running = await us.client.submit("hold", { name: "running" });
  const unwanted = await us.client.submit("hold", { name: "unwanted" });
  const call = failureOf(us.client.call("hold", { name: "midway" }));
  await until(() => ["running", "unwanted", "midway"].every(startsOf));

  link.cut();
  expect((await call).code).toBe("OUTCOME_UNKNOWN");
  expect((await failureOf(us.client.call("echo", 1))).code).toMatch(/AGENT_UNAVAILABLE|NO_CANDIDATE/);
  expect(await us.client.call("shared", {})).toBe("us");
  expect(await (await eu.client.submit("echo", 1)).result()).toBe(1);
  const queued = await us.client.submit("echo", "queued");
  await unwanted.cancel();
  gateOf("running").open();
  await until(() => stops.includes("midway"));
  expect((await running.status()).state).toBe("ack_received");

  link.restore();
  expect(await Promise.all([running.result(), queued.result()])).toEqual(["running", "queued"]);
  await until(() => stops.includes("unwanted"));
  expect([startsOf("running"), (await running.status()).attempt]).toEqual([1, 1]);
});

test("a lost receipt makes no second task", async () => {
  await us.sees("eu", "hold");
  gateOf("once").open();
  const lost = link.lose(/"body":\{\}/);
  const task = await us.client.submit("hold", { name: "once" });
  await lost;
  expect([await task.result(), startsOf("once")]).toEqual(["once", 1]);
});

test("a task outlasts a restart of both bridges, and does not move to a local agent that appeared meanwhile", async () => {
  const task = await us.client.submit("hold", { name: "restart" }, { backoff: ["10ms"] });
  await reaches(task, "ack_received");
  await us.join({ agentId: "holder:us:1", capabilities: { hold: () => "local" } });
  await Promise.all([us.stopBridges(), eu.stopBridges()]);
  gateOf("restart").open();
  await Promise.all([us.startBridges(), eu.startBridges()]);
  expect([await task.result(), startsOf("restart")]).toEqual(["restart", 1]);
  const chunks = [];
  for await (const event of task.events()) if (event.type === "chunk" && event.attempt === 2) chunks.push(event.chunk);
  expect(chunks).toEqual(["before", "after"]);
});
