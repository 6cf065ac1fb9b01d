import { readFileSync } from "node:fs";
import { connect, credsAuthenticator, headers } from "nats";
import { beforeAll, expect, test } from "vitest";
import { applyPolicy, spawnSidecar } from "../http/support.js";
import { cleanUp } from "../support/cleanup.js";
import { range, testMesh } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { until } from "../support/until.js";

// The clients here are the stock `nats` package and nothing else.

let mesh;
let gateway;
let client;
let operator;
const runs = [];

async function stockClient(credsFile) {
  const authenticator = credsAuthenticator(readFileSync(credsFile));
  const nc = await connect({
    servers: mesh.broker.url,
    authenticator,
    reconnectTimeWait: 50,
    maxReconnectAttempts: -1,
  });
  cleanUp(() => nc.close());
  const request = (subject, body = "", fields = {}, timeout = 30_000) => {
    const all = headers();
    for (const [name, value] of Object.entries(fields)) all.set(name, value);
    return nc.request(subject, body, { timeout, headers: all });
  };
  return {
    nc,
    request,
    submit: async (tag, body?, fields?) => (await request(`reach.submit.${tag}`, body, fields)).json().seq,
    result: async (seq, wait = "20s") => (await request(`reach.result.${seq}`, "", { "Reach-Wait": wait })).json(),
  };
}

beforeAll(async () => {
  mesh = await testMesh();
  await applyPolicy(mesh.broker, { default: "allow" });
  const capabilities = {
    "text.echo": (input) => runs.push(input) && input,
    "invoice 识别": { constraints: ["region=south"], handler: (_, { envelope }) => envelope },
    grow: (length) => "x".repeat(length),
  };
  [gateway, client, operator] = await Promise.all([
    spawnSidecar(mesh.broker),
    stockClient(mesh.broker.clientCreds),
    stockClient(mesh.broker.operatorCreds),
    mesh.join({ agentId: "echo:test:one", capabilities }),
  ]);
});

test("a plain client and an operator call by subject", async () => {
  for (const caller of [client, operator]) {
    const answer = await caller.request("reach.call.text.echo", '{"id":9223372036854775807,"text":"你好"}');
    expect(answer.string()).toBe('{"id":9223372036854775807,"text":"你好"}');
    expect(answer.headers.get("Reach-Agent")).toBe("echo:test:one");
  }
});

test("headers are options, in any case, and the broker names the caller", async () => {
  const trace = "4bf92f3577b34da6a3ce929d0e0e4736";
  const fields = { "reach-priority": "high", "Reach-Attributes": '{"region":"south"}', "X-Trace-Id": trace };
  expect((await client.request("reach.call.invoice%20识别", "{}", fields)).json()).toMatchObject({
    priority: 8,
    trace_id: trace,
    source_agent: expect.stringMatching(/^client:mesh:/),
  });
});

test.each([
  ["call.text.ecoh", "", {}, "404", /NO_CANDIDATE.*text\.echo/],
  ["call.text.echo", "{", {}, "400", /not valid JSON/],
  ["call.text.echo", "", { "Reach-Timeout": "5" }, "400", /5s/],
  ["call.text.echo", "", { "Reach-Priorty": "5" }, "400", /priorty/],
  ["call.text.echo", "", { "Reach-Parent": "abc" }, "403", /Reach-Parent/],
  ["call.text.echo", "", { "Reach-Tenant": "acme" }, "403", /acme/],
  ["call.grow", "1048570", {}, "413", /ran.*HTTP API/],
  ["result.99999", "", {}, "404", /no submission 99999/],
  ["result.last", "", {}, "400", /sequence number/],
])("reach.%s with %j %j gets a service error", async (subject, body, fields, code, text) => {
  const answer = await client.request(`reach.${subject}`, body, fields);
  expect(answer.headers.get("Nats-Service-Error-Code")).toBe(code);
  expect(answer.headers.get("Nats-Service-Error")).toMatch(text);
  expect(answer.json().status).toBe(Number(code));
});

test("a receipt leads to its task at once, and then to the result", async () => {
  await Promise.all(
    range(100).map(async (n) => {
      const seq = await client.submit("text.echo", String(n));
      expect(await client.result(seq, "0s")).toMatchObject({ id: expect.any(String), state: expect.any(String) });
      expect(await client.result(seq)).toMatchObject({ state: "completed", result: n });
    }),
  );
});

test("a publish with no reply is a task too", async () => {
  client.nc.publish("reach.submit.text.echo", '"published"');
  await until(() => runs.includes("published"));
  expect(runs.filter((input) => input === "published")).toHaveLength(1);
});

test("two receipts with one key lead to one task", async () => {
  const key = { "Reach-Idempotency-Key": "订单-1" };
  const first = await client.result(await client.submit("text.echo", '"keyed"', key));
  expect(await client.result(await client.submit("text.echo", '"keyed"', key))).toMatchObject({
    id: first.id,
    result: "keyed",
  });
  expect((await client.result(await client.submit("text.echo", '"other"', key))).error.code).toBe(
    "IDEMPOTENCY_CONFLICT",
  );
  expect(runs.filter((input) => input === "keyed")).toHaveLength(1);
});

test.each([
  ["text.echo", "{broken", {}, "INVALID_INPUT"],
  ["text.echo", "1", { "Reach-Priority": "99" }, "INVALID_INPUT"],
  ["unheard-of", "1", {}, "NO_CANDIDATE"],
])("an invalid submission to %s becomes a failed task that keeps its input", async (tag, body, fields, code) => {
  const task = await client.result(await client.submit(tag, body, fields));
  expect(task).toMatchObject({ state: "failed", error: { code } });
  const { input } = (await gateway.get(`/v1/tasks/${task.id}?input=true`)).body;
  expect(input.base64 ? atob(input.base64) : String(input)).toBe(body);
});

test("a result is only for its submitter or an operator", async () => {
  const file = `${mesh.broker.dir}/other.creds`;
  const issued = await runCli(["creds", "issue", "client", "other", "--out", file], { env: mesh.broker.env });
  expect(issued.code, issued.stderr).toBe(0);
  const other = await stockClient(file);
  const seq = await client.submit("text.echo", '"private"');
  expect((await other.result(seq, "0s")).code).toBe("FORBIDDEN");
  expect((await operator.result(seq)).result).toBe("private");
  expect((await other.result(seq)).code).toBe("FORBIDDEN");
});

test("an operator reads the index as plain JSON", async () => {
  const index = await operator.nc.jetstream().views.kv("REACH_INDEX", { bindOnly: true });
  expect((await until(() => index.get("agent.echo.test.one"))).json()).toMatchObject({ agent_id: "echo:test:one" });
});

test("receipts outlive the broker, and an agent's sidecar takes submissions with no gateway up", async () => {
  const earlier = await client.submit("text.echo", '"earlier"');
  await client.result(earlier);
  gateway.kill("SIGTERM");
  expect(await gateway.exited).toBe(0);
  const waiting = await client.submit("text.echo", '"meanwhile"');
  await mesh.broker.kill();
  await mesh.broker.restart();
  await spawnSidecar(mesh.broker, { agent_id: "bystander" });
  await until(() => runs.includes("meanwhile"));
  await spawnSidecar(mesh.broker);
  expect([(await client.result(earlier)).result, (await client.result(waiting)).result]).toEqual([
    "earlier",
    "meanwhile",
  ]);
  expect(runs.filter((input) => input === "earlier")).toHaveLength(1);
});
