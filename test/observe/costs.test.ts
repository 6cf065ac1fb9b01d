import { beforeAll, expect, test } from "vitest";
import { addUsage } from "../../protocol/usage.js";
import { registryOf } from "../registry/support.js";
import { failureOf, range, reaches, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { observerOf } from "./support.js";

let mesh;
let caller;
let gateway;
beforeAll(async () => {
  mesh = await testMesh({ heartbeat: "200ms" });
  [caller, gateway] = await Promise.all([mesh.join(), observerOf(mesh)]);
});

test("totals equal what the agents reported, across retries and a restart of the registry", async () => {
  const reported = [];
  const handler = ({ n }, ctx) => {
    const { attempt, tenant, target_agent: agent, trace_id: trace } = ctx.envelope;
    for (const usage of [{ tokens: n + 1, USD: 0.1 }, { CNY: 0.000_000_007 * attempt }]) {
      reported.push({ tenant, agent, trace, capability: "llm.chat", usage });
      void ctx.usage({ tokens: usage.tokens, cost: usage.USD ?? usage.CNY, currency: usage.USD ? "usd" : "CNY" });
    }
    if (n % 3 === 0 && attempt === 1) throw new Error("overloaded");
    return n;
  };
  for (const n of [1, 2])
    await mesh.join({ agentId: `llm:t:${n}`, capabilities: { "llm.chat": { idempotent: true, handler } } });
  const send = async (n) => {
    const options = { tenant: n % 4 < 2 ? "acme" : "北京", backoff: 1 };
    if (n % 2) return caller.call("llm.*", { n }, options);
    const submit = () => caller.submit("llm.chat", { n }, { ...options, idempotencyKey: n });
    await Promise.all([(await submit()).result(), submit()]);
  };
  await Promise.all(range(12).map(send));
  await mesh.registry.close();
  await Promise.all(range(12).map((n) => send(n + 12)));
  await registryOf(mesh.broker);
  await Promise.all(range(12).map((n) => send(n + 24)));

  const sumOf = (reports) => reports.reduce((sum, { usage }) => addUsage(sum, usage), {});
  await until(async () => (await gateway.costs()).total.attempts === 48);
  expect(reported).toHaveLength(96);
  // One that asks the gateway, and a gateway that has to read it all afresh.
  const readers = [gateway, await observerOf(mesh, { role: "operator" }), await observerOf(mesh)];
  for (const [at, by] of ["tenant", "capability", "agent", "trace"].entries()) {
    const { rows, total, units } = await readers[at % 3].costs({ by });
    expect(total.usage).toEqual(sumOf(reported));
    expect(total.usage.USD).toBe(4.8);
    expect(units).toEqual(["CNY", "USD", "tokens"]);
    expect(rows).toHaveLength(new Set(reported.map((report) => report[by])).size);
    for (const row of rows) expect(row.usage).toEqual(sumOf(reported.filter((report) => report[by] === row[by])));
  }
  const { trace } = reported[0];
  const own = sumOf(reported.filter((report) => report.trace === trace));
  expect((await gateway.costs({ trace })).total.usage).toEqual(own);
  expect((await gateway.journey(trace)).totals.usage).toEqual(own);
  expect((await gateway.costs({ tenant: "北京", since: "5m" })).total.usage).toEqual(
    sumOf(reported.filter(({ tenant }) => tenant === "北京")),
  );
  expect((await gateway.costs({ until: "5m" })).rows).toEqual([]);
  expect(await gateway.costs({ by: "trace", limit: 2 })).toMatchObject({
    omitted: 34,
    total: { usage: sumOf(reported) },
  });
});

test("every call's time is counted, sampled or not, and a stopping agent stores what it has summed", async () => {
  const agent = await mesh.join({ agentId: "quick:t:1", capacity: 1000, capabilities: { quick: () => 1 } });
  await Promise.all(range(1000).map(() => caller.call("quick", {})));
  await agent.close();
  const { rows } = await gateway.costs({ capability: "quick", by: "agent" });
  expect(rows).toMatchObject([{ agent: "quick:t:1", attempts: 1000, usage: {} }]);
  expect(rows[0].run_ms).toBeGreaterThan(0);
});

test("the wait for a person's answer is not run time", async () => {
  const ask = async (_, ctx) => {
    await ctx.ask("Go on?");
    await ctx.usage({ tokens: 1 });
  };
  await mesh.join({ agentId: "asker:t:1", capabilities: { ask } });
  const sentAt = performance.now();
  const task = await caller.submit("ask", {});
  await reaches(task, "input_required");
  await until(
    async () => (await gateway.insights.overview(0).agents.find(({ agent_id }) => agent_id === "asker:t:1")).busy === 0,
  );
  const pausedAt = performance.now();
  await until(() => performance.now() - pausedAt > 300);
  await task.answer("yes");
  await task.result();
  const whole = performance.now() - sentAt;
  const { run_ms } = await until(async () =>
    (await gateway.costs({ capability: "ask" })).rows.find((row) => row.attempts),
  );
  expect(run_ms).toBeLessThan(whole - 200);
});

test.each(["call", "submit"])("a budget caps a whole tree of work sent by %s, across agents", async (verb) => {
  let runs = 0;
  const send = async (from, depth, options) => {
    const sent = await from[verb](`tree.${verb}`, { depth }, options);
    return verb === "call" ? sent : sent.result();
  };
  const grow = async ({ depth }, ctx) => {
    runs++;
    void ctx.usage({ cost: 1 });
    // A child cannot raise the limit that it is under.
    if (depth < 2) for (const _ of range(3)) await send(ctx, depth + 1, { budget: "100USD" });
  };
  for (const n of [1, 2]) await mesh.join({ agentId: `${verb}:t:${n}`, capabilities: { [`tree.${verb}`]: grow } });
  const error = await failureOf(send(caller, 0, { budget: "7USD", traceId: verb }));
  expect(error.message).toContain("The budget of 7 USD is used up");
  expect(runs).toBe(7);
  expect((await gateway.costs({ trace: verb })).total.usage).toEqual({ USD: 7 });
  await send(caller, 0, { budget: "14USD" });
  expect(runs).toBe(7 + 13);
});
