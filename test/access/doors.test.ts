import { readFileSync } from "node:fs";
import { connect, credsAuthenticator } from "nats";
import { beforeAll, expect, test } from "vitest";
import { embedSidecar, webAgent } from "../http/support.js";
import { cleanUp } from "../support/cleanup.js";
import { testMesh } from "../support/mesh.js";

// What an agent's token and a plain client's credentials do not open. The SDK, A2A and MCP have their tests beside their own.

let gateway;
let agent;
let client;
let charges = 0;

beforeAll(async () => {
  const mesh = await testMesh();
  const charge = async (_, ctx) => {
    await ctx.usage({ tokens: 7 });
    return `receipt ${++charges}`;
  };
  [gateway, agent, client] = await Promise.all([
    embedSidecar(mesh.broker),
    embedSidecar(mesh.broker, { agent_id: "blog:web:1", endpoint: (await webAgent()).url, capabilities: ["post"] }),
    connect({ servers: mesh.broker.url, authenticator: credsAuthenticator(readFileSync(mesh.broker.clientCreds)) }),
    mesh.join({ agentId: "billing:finance:1", capabilities: { charge, catalog: () => "open" } }),
  ]);
  cleanUp(() => client.close());
  await gateway.put("/v1/policy", { allow: [{ callers: "*", capabilities: "catalog" }] });
  await gateway.put("/v1/workflows/pay", { name: "pay", steps: { pay: { capability: "charge" } } });
});

const codeOfRun = async (steps) => {
  const { body } = await agent.post("/v1/runs", { workflow: { name: "w", steps } });
  return (await agent.finished(body.id)).error?.code;
};

test("a forbidden capability is refused over HTTP, over NATS and in every kind of step", async () => {
  await gateway.post("/v1/call/charge?idempotency_key=theirs", {});
  const before = charges;
  const refusals = [
    ...["call/charge", "submit/charge", "broadcast/charge", "call/charge?idempotency_key=theirs"].map((path) =>
      agent.post(`/v1/${path}`, {}),
    ),
    agent.post("/v1/requests", { request_id: "r", intent: "charge", params: {} }),
  ];
  expect((await Promise.all(refusals)).map(({ body }) => body.code)).toEqual(refusals.map(() => "FORBIDDEN"));

  const request = async (subject) => (await client.request(subject, "{}", { timeout: 30_000 })).json();
  expect((await request("reach.call.charge")).code).toBe("FORBIDDEN");
  const { seq } = await request("reach.submit.charge");
  await expect
    .poll(async () => (await request(`reach.result.${seq}`)).error?.code, { timeout: 30_000 })
    .toBe("FORBIDDEN");

  const steps = [
    { capability: "charge" },
    { capability: "charge", input: {}, idempotency_key: "theirs" },
    { capability: "charge", for_each: "[1, 2]" },
    { capability: "nobody", fallback: "charge" },
    { workflow: "pay" },
    { capability: "catalog", tenant: "acme" },
    { workflow: { steps: { ask: { approval: true, ttl: "1s" } } }, tenant: "acme" },
  ];
  expect(await Promise.all(steps.map((only) => codeOfRun({ only })))).toEqual(steps.map(() => "FORBIDDEN"));
  await codeOfRun({ a: { capability: "catalog", compensate: "charge" }, b: { capability: "nobody", needs: "a" } });
  expect(charges).toBe(before);
  expect((await gateway.get("/v1/runs?tenant=acme")).body.runs).toEqual([]);
});

test("an agent can neither read nor steer another's run, its steps, its trace or its costs", async () => {
  const steps = { pay: { capability: "charge" }, ask: { approval: true, needs: "pay" } };
  const { id, trace_id } = (await gateway.post("/v1/runs?idempotency_key=k", { workflow: { name: "w", steps } })).body;
  const read = async () => (await gateway.get(`/v1/runs/${id}`)).body;
  await expect.poll(async () => (await read()).state, { timeout: 30_000 }).toBe("input_required");
  const step = (await read()).steps[0].task_id;
  const attempts = [
    ...[`runs/${id}`, `runs/${id}/events`, `tasks/${id}`, `tasks/${step}`, `tasks/${step}/events`].map((path) => [
      "GET",
      path,
    ]),
    ...[id, step, trace_id].map((one) => ["GET", `traces/${one}`]),
    ["GET", `costs?trace=${trace_id}`],
    ...["resume", "retry", "cancel"].map((verb) => ["POST", `runs/${id}/${verb}`]),
    ...["answer?question=ask", "retry", "replay", "cancel"].map((verb) => ["POST", `tasks/${id}/${verb}`]),
  ];
  for (const [method, path] of attempts) {
    const { status } = await agent.send(method, `/v1/${path}`, method === "POST" ? "true" : undefined);
    expect([method, path, status]).toEqual([method, path, 403]);
  }
  for (const path of ["runs", "tasks", `tasks?parent_id=${id}`, "traces", "traces/k"]) {
    expect((await agent.get(`/v1/${path}`)).text).not.toMatch(new RegExp(`${id}|${step}|${trace_id}`));
  }
  expect((await read()).state).toBe("input_required");
});

test("an agent's token opens no operator's route", async () => {
  const backup = (await gateway.get("/v1/backup")).body;
  const bodies = {
    "GET /v1/audit": undefined,
    "GET /v1/audit/denials": undefined,
    "GET /v1/backup": undefined,
    "POST /v1/restore": backup,
    "GET /v1/costs": undefined,
    "GET /v1/overview": undefined,
    "POST /v1/agents/{agent_id}/drain": undefined,
    "POST /v1/agents/{agent_id}/resume": undefined,
    "PUT /v1/weights/{service}": { weights: { v1: 0 } },
    "PUT /v1/pins/{capability}": { target: "blog:web:1" },
    "DELETE /v1/pins/{capability}": undefined,
    "PUT /v1/dictionary": { aliases: { free: "charge" } },
    "DELETE /v1/dictionary/{name}": undefined,
    "GET /v1/policy": undefined,
    "PUT /v1/policy": { default: "allow" },
    "DELETE /v1/policy": undefined,
    "GET /v1/workflows/{name}": undefined,
    "PUT /v1/workflows/{name}": { name: "pay", steps: { pay: { capability: "post" } } },
    "DELETE /v1/workflows/{name}": undefined,
    "GET /v1/schedules": undefined,
    "GET /v1/schedules/{name}": undefined,
    "PUT /v1/schedules/{name}": { every: "1s", capability: "charge" },
    "DELETE /v1/schedules/{name}": undefined,
    "POST /v1/schedules/{name}/pause": undefined,
    "POST /v1/schedules/{name}/resume": undefined,
  };
  const values = { agent_id: "billing:finance:1", service: "billing:finance", capability: "charge", name: "pay" };
  for (const [route, body] of Object.entries(bodies)) {
    const [method, path] = route.replace(/\{(\w+)\}/, (_, name) => values[name]).split(" ");
    expect([route, (await agent.send(method, path, body)).status]).toEqual([route, 403]);
  }
  expect((await agent.post("/v1/explain/charge?caller=billing:finance:1", {})).status).toBe(403);

  // A new route has to be put on one side or the other.
  const forMembers = [
    /^\w+ \/(healthz|openapi|readyz|metrics|a2a|mcp|\.well-known)/,
    /^\w+ \/v1\/(call|submit|broadcast|requests|tasks|runs|traces|reports|explain|sign-in|agent\b)/,
    /^GET \/v1\/(agents|weights|pins|dictionary|workflows$)/,
    /^POST .*\/(ping|validate)$/,
  ];
  const { paths } = (await gateway.get("/openapi.json")).body;
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect(routes.filter((route) => !forMembers.some((open) => open.test(route))).sort()).toEqual(
    Object.keys(bodies).sort(),
  );
});
