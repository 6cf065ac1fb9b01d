import { beforeAll, expect, test } from "vitest";
import { ANY_ADDRESS, subjects } from "../../protocol/subjects.js";
import { PermanentError } from "../../sdk/index.js";
import { failureOf, gate, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { observerOf, sampleOf } from "./support.js";

let mesh;
let caller;
let gateways;
beforeAll(async () => {
  mesh = await testMesh({ lease: "4s" }, { registry: false });
  [caller, ...gateways] = await Promise.all([mesh.join(), observerOf(mesh), observerOf(mesh)]);
});

const pageWhere = (gateway, ready) => until(() => [gateway.insights.metrics()].find(ready), String(ready));

test("with the registry down, each gateway counts all work once, and an idle sidecar sends nothing", async () => {
  const reporters = new Set();
  gateways[0].sidecar.broker.listen(subjects.gossip("statistics", ANY_ADDRESS), ({ subject }) =>
    reporters.add(subject),
  );
  const name = 'say "你好"\\';
  const say = async ({ fail }, ctx) => {
    await ctx.usage({ tokens: 2 });
    if (fail) throw new PermanentError("no");
  };
  await mesh.join({ agentId: "idle:t:1", capabilities: { idle: () => 1 } });
  await mesh.join({ agentId: "say:t:1", capacity: 500, capabilities: { [name]: say } });
  await Promise.all(range(300).map((n) => caller.call(name, { fail: n % 100 === 0 }).catch(() => undefined)));
  await Promise.all(range(5).map(async () => (await caller.submit(name, {})).result()));
  await failureOf(caller.call("made-up-name", {}));

  for (const gateway of gateways) {
    const page = await pageWhere(
      gateway,
      (text) => sampleOf(text, "reach_requests_total") >= 306 && sampleOf(text, "reach_attempts_total") >= 305,
    );
    const capability = 'say \\"你好\\"\\\\';
    expect(sampleOf(page, "reach_requests_total", { capability, kind: "call", code: "OK" })).toBe(297);
    expect(sampleOf(page, "reach_requests_total", { capability, kind: "task" })).toBe(5);
    expect(sampleOf(page, "reach_requests_total", { capability: "(none)", code: "NO_CANDIDATE" })).toBe(1);
    expect(sampleOf(page, "reach_request_duration_seconds_bucket", { le: "+Inf" })).toBe(306);
    expect(sampleOf(page, "reach_attempts_total", { agent: "say:t:1" })).toBe(305);
    expect(sampleOf(page, "reach_queue_wait_seconds_count", { priority: 5 })).toBe(5);
    expect(sampleOf(page, "reach_usage_total", { unit: "tokens" })).toBe(610);
    expect(page).toContain("\nreach_registry_up 0\n");

    const overview = gateway.insights.overview(60_000);
    expect(overview).toMatchObject({ registry_up: false, totals: { agents: 2, capacity: 520 } });
    expect(overview.edges).toMatchObject([{ caller: "operator:mesh", agent: "say:t:1", capability: name }]);
    expect(overview.edges[0].error_rate / overview.edges[0].rate).toBeCloseTo(3 / 305, 2);
  }
  expect([...reporters].filter((subject) => subject.includes("idle"))).toEqual([]);
});

test("busy slots, the backlog by priority, retries and ejections show", async () => {
  const held = gate();
  await mesh.join({ agentId: "slow:t:1", capacity: 2, capabilities: { slow: () => held.opened } });
  await mesh.join({ agentId: "broken:t:1", capabilities: { broken: () => Promise.reject(new Error("broken")) } });
  const tasks = [];
  for (const priority of [9, 9, 9, 2, 2, 2]) tasks.push(await caller.submit("slow", {}, { priority }));
  await failureOf(caller.call("broken", {}, { retries: 4, backoff: 1 }));

  const [gateway] = gateways;
  const page = await pageWhere(
    gateway,
    (text) =>
      sampleOf(text, "reach_queue_depth") === 4 &&
      sampleOf(text, "reach_busy_slots") === 2 &&
      sampleOf(text, "reach_ejections_total") > 0 &&
      sampleOf(text, "reach_queue_oldest_seconds", { priority: 2 }) > 0 &&
      sampleOf(text, "reach_attempts_total", { agent: "broken:t:1" }) === 5,
  );
  expect(sampleOf(page, "reach_queue_depth", { priority: 2 })).toBe(3);
  expect(sampleOf(page, "reach_retries_total", { capability: "broken" })).toBe(4);
  const agents = Object.fromEntries(gateway.insights.overview(60_000).agents.map((agent) => [agent.agent_id, agent]));
  expect(agents["slow:t:1"]).toMatchObject({ busy: 2, backlog: 4, health: "healthy" });
  expect(["ejected", "degraded"]).toContain(agents["broken:t:1"].health);

  held.open(1);
  await Promise.all(tasks.map((task) => task.result()));
  await pageWhere(gateway, (text) => sampleOf(text, "reach_queue_depth") + sampleOf(text, "reach_busy_slots") === 0);
  await until(() => gateway.insights.overview(60_000).series.points.some(({ rate }) => rate > 0));
});
