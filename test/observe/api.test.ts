import { beforeAll, expect, test } from "vitest";
import { listQueues } from "../../broker/queues.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { embedSidecar, reply, webAgent } from "../http/support.js";
import { tempDir } from "../support/cleanup.js";
import { testMesh } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { until } from "../support/until.js";
import { sampleOf } from "./support.js";

const TENANT = '=SUM(A1),"甲"';
let mesh;
let gateway;
let sidecar;
let failed;
const cli = (...args) => runCli(args, { env: mesh.broker.env });

beforeAll(async () => {
  mesh = await testMesh({ heartbeat: "200ms" });
  const agent = await webAgent();
  agent.work = async ({ body, response }) => {
    await fetch(`${body.report_url}/usage`, { method: "POST", body: '{"tokens":7,"cost":0.25}' });
    return body.payload.fail ? reply(response, 500, { detail: "out of \u001b[31mink" }) : { printed: true };
  };
  const manifest = { agent_id: "printer:t:1", endpoint: agent.url, capabilities: ["打印"] };
  [gateway, sidecar] = await Promise.all([embedSidecar(mesh.broker), embedSidecar(mesh.broker, manifest)]);
  await gateway.post(`/v1/call/打印?tenant=${encodeURIComponent(TENANT)}`, {}, { "x-trace-id": "ticket/17" });
  const { id } = (await gateway.post("/v1/requests", { request_id: "req 9", intent: "打印", params: { fail: true } }))
    .body;
  failed = await gateway.finished(id);
  await until(async () => (await gateway.get("/v1/costs")).body.total.attempts === 2);
});

test("traces are found over HTTP by the names that callers gave them", async () => {
  const call = await gateway.get(`/v1/traces/${encodeURIComponent("ticket/17")}`);
  expect(call.body).toMatchObject({ state: "completed", totals: { usage: { tokens: 7, USD: 0.25 } } });
  const { body } = await sidecar.get("/v1/traces/req%209");
  expect(body.hops).toMatchObject([{ id: failed.id, state: "failed", reached: true }]);
  expect(body.hops[0].events.map(({ state }) => state)).toEqual([
    "pending",
    "routing",
    "delivered",
    "ack_received",
    "failed",
  ]);
  expect((await gateway.get("/v1/traces/nothing")).status).toBe(404);
  expect((await gateway.get("/v1/traces?state=failed")).body).toEqual({
    hops: [expect.objectContaining({ id: failed.id })],
  });
  expect((await gateway.get("/v1/traces?since=yesterday")).body.detail).toMatch(/since: "yesterday" is not a time/);
  expect((await gateway.get("/v1/traces?since=2020-01-01T08:00:00+08:00")).body.hops).toHaveLength(2);
});

test("metrics need the token; an agent's sidecar reports only itself, under names of its own", async () => {
  expect((await fetch(`${gateway.url}/metrics`)).status).toBe(401);
  await until(async () => sampleOf((await gateway.get("/metrics")).text, "reach_attempts_total") === 2);
  const { text } = await sidecar.get("/metrics");
  expect(sampleOf(text, "reach_sidecar_attempts_total", { capability: "打印", code: "AGENT_ERROR" })).toBe(1);
  expect(text).not.toMatch(/^reach_(?!sidecar_)/m);
  for (const path of ["/v1/costs", "/v1/overview"]) expect((await sidecar.get(path)).status).toBe(403);
  expect((await gateway.get("/v1/overview?window=1m")).body.agents).toMatchObject([{ agent_id: "printer:t:1" }]);
});

test("costs print as a table, and as CSV in which a tenant's name stays text", async () => {
  const [table, csv] = await Promise.all([cli("costs"), cli("costs", "--csv", "--by", "tenant")]);
  expect(table.stdout).toMatch(/^\(total\) +2 +\S+s +0\.5 +14$/m);
  expect(csv.stdout).toMatch(/^\ufefftenant,attempts,run_ms,USD,tokens\n/);
  expect(csv.stdout).toContain(`"'=SUM(A1),""甲""",1,`);
  expect((await gateway.get("/v1/costs?by=tenant&format=csv")).text).toBe(csv.stdout);
  expect((await gateway.get("/v1/costs?by=colour")).body.detail).toMatch(/by.*tenant.*capability/);
});

test("trace and doctor name the hop that failed", async () => {
  const [trace, doctor] = await Promise.all([cli("trace", "req 9"), cli("doctor", failed.id, "--json")]);
  expect(trace.stdout).toMatch(/attempt 1 on printer:t:1: reached, failed; queued .*timeout 5m \(global\), 7 tokens/);
  expect(trace.stdout).toContain("打印 reached printer:t:1 and failed there");
  expect(trace.stdout).not.toContain("\u001b");
  const { checks } = JSON.parse(doctor.stdout);
  expect(checks.filter(({ status }) => status !== "ok")).toEqual([
    { check: "trace", status: "fail", detail: expect.stringContaining("reached printer:t:1 and failed there") },
  ]);
  expect(checks.map(({ check }) => check)).toEqual([
    "credentials",
    "broker",
    "storage",
    "registry",
    "index",
    "agents",
    "smoke task",
    "trace",
  ]);
  expect(doctor.code).toBe(1);
  const observer = await Sidecar.start({ location: { dir: mesh.broker.dir }, chores: false });
  const queues = await listQueues(observer.broker).finally(() => observer.close(0));
  expect(queues.filter(({ pool }) => pool.startsWith("doctor"))).toEqual([]);
});

test("doctor passes with a warning when the registry is down, and fails when there is no mesh", async () => {
  await mesh.registry.close();
  const [down, nowhere] = await Promise.all([
    cli("doctor", "--capability", "打印"),
    runCli(["doctor"], { env: { REACH_DIR: tempDir() } }),
  ]);
  expect(down.stdout).toMatch(/^warn +registry +None answers/m);
  expect(down.stdout).toMatch(/^ok +smoke task +completed/m);
  expect(down.code).toBe(0);
  expect(nowhere).toMatchObject({ code: 1, stdout: expect.stringMatching(/^fail +credentials .*agent-reach up/) });
});
