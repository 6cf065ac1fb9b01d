import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { cleanUp } from "../support/cleanup.js";
import { gate, testMesh } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { until } from "../support/until.js";
import { embedSidecar, spawnSidecar } from "./support.js";

let mesh;
let gateway;
let release = gate();

beforeAll(async () => {
  mesh = await testMesh();
  const capabilities = { echo: (input) => input, hold: () => release.opened };
  [gateway] = await Promise.all([
    spawnSidecar(mesh.broker, undefined, {
      args: ["--allow-host", "mesh.test", "--allow-origin", "https://app.test/"],
    }),
    mesh.join({ agentId: "echo:test:one", capabilities }),
  ]);
});

/** Writes `lines` as they are, which `fetch` will not. */
function raw({ url, token }, lines, host = "localhost") {
  const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => undefined);
  cleanUp(() => socket.destroy());
  let text = "";
  socket.on("data", (data) => {
    text += data;
  });
  socket.write([lines[0], `Host: ${host}`, `Authorization: Bearer ${token}`, ...lines.slice(1)].join("\r\n"));
  return { socket, answer: () => until(() => text.endsWith("}") && text) };
}

test("every route but the probes needs the token", async () => {
  const { paths } = (await gateway.get("/openapi.json")).body;
  const open = [];
  for (const [path, methods] of Object.entries(paths)) {
    for (const method of Object.keys(methods)) {
      const { status } = await fetch(gateway.url + path.replace(/\{\w+\}/g, "x"), { method: method.toUpperCase() });
      if (status !== 401) open.push(`${path.replace(/(reports).*/, "$1")} ${status}`);
    }
  }
  expect([...new Set(open)].sort()).toEqual(["/healthz 200", "/readyz 200", "/v1/reports 410", "/v1/sign-in 400"]);
  for (const token of ["", "wrong", "x".repeat(gateway.token.length), `${gateway.token}x`]) {
    const { status, headers, body } = await gateway.get("/v1/agents", { authorization: `Bearer ${token}` });
    expect([status, headers.get("www-authenticate"), body.code]).toEqual([401, "Bearer", "UNAUTHORIZED"]);
  }
});

test("OpenAPI describes options, receipts and problems", async () => {
  const { openapi, paths } = (await gateway.get("/openapi.json")).body;
  const submit = paths["/v1/submit/{capability}"].post;
  expect(openapi).toBe("3.1.0");
  expect(submit.parameters.map(({ name }) => name)).toEqual(expect.arrayContaining(["capability", "priority", "ttl"]));
  expect(JSON.stringify(submit.responses)).toMatch(/duplicate.*retryable/);
});

test("`token` prints each sidecar's own token, from a private file", async () => {
  const { env, dir } = mesh.broker;
  const chosen = await spawnSidecar(mesh.broker, { agent_id: "chosen" }, { env: { REACH_TOKEN: "chosen-token" } });
  const [first, second] = await Promise.all([
    runCli(["token"], { env }),
    runCli(["token", "chosen", "--json"], { env }),
  ]);
  expect(first.stdout).toBe(`${gateway.token}\n`);
  expect(JSON.parse(second.stdout)).toEqual({ agent_id: chosen.id, url: chosen.url, token: "chosen-token" });
  for (const name of readdirSync(join(dir, "tokens"))) expect(statSync(join(dir, "tokens", name)).mode & 0o77).toBe(0);
  expect(gateway.output()).not.toContain(gateway.token);
});

test("a taken port gets one clear line", async () => {
  const { port } = new URL(gateway.url);
  const { code, stderr } = await runCli(["sidecar", "--port", port], { env: mesh.broker.env });
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(new RegExp(`^error: Port ${port} .* is taken.*--port\\.\\n$`)),
  ]);
});

test("pages of other sites are kept out, unless they are allowed", async () => {
  const get = (host) => raw(gateway, ["GET /v1/agents HTTP/1.1", "", ""], host).answer();
  expect(await get("rebound.test")).toMatch(/403.*--allow-host rebound.test/s);
  for (const host of ["localhost:1", "[::1]:1", "MESH.test:80"]) expect(await get(host)).toContain("200 OK");
  for (const origin of ["https://other.test", "null"])
    expect((await gateway.get("/v1/agents", { origin })).status).toBe(403);
  expect((await gateway.get("/v1/agents", { origin: gateway.url })).status).toBe(200);
  const preflight = await gateway.send("OPTIONS", "/v1/call/echo", undefined, { origin: "https://app.test" });
  expect([preflight.status, preflight.headers.get("access-control-allow-origin")]).toEqual([204, "https://app.test"]);
});

test("Chinese in a query is taken as curl sends it, with a body that follows", async () => {
  const body = JSON.stringify({ text: "长".repeat(400_000) });
  const head = ["POST /v1/call/echo?idempotency_key=订单1 HTTP/1.1", `Content-Length: ${Buffer.byteLength(body)}`];
  const { socket, answer } = raw(gateway, [...head, "", body]);
  const closed = once(socket.setEncoding("utf8"), "close");
  expect((await answer()).endsWith(body)).toBe(true);
  await closed;
  expect((await gateway.post("/v1/submit/echo?idempotency_key=订单1", body)).body.duplicate).toBe(true);
});

test("the wrong method is told the right one", async () => {
  expect((await gateway.get("/v1/call/echo")).body.detail).toContain("Use POST");
});

test("JSON is taken however it is labelled or saved", async () => {
  for (const type of ["application/x-www-form-urlencoded", "text/plain", "application/json; charset=UTF-8"]) {
    const { body } = await gateway.post("/v1/call/ECHO", '\uFEFF{\r\n"a": "甲"\r\n}\r\n', { "content-type": type });
    expect(body).toEqual({ a: "甲" });
  }
  expect((await gateway.post("/v1/call/echo", "", { "content-type": "application/json" })).text).toBe("null");
});

test.each([
  ["/v1/call/echo", "{text: 1}", 400, /not valid JSON/],
  ["/v1/call/echo", Buffer.from([0x22, 0xc4, 0xe3, 0x22]), 400, /UTF-8/],
  ["/v1/call/echo", "[".repeat(100_000), 400, /128 levels/],
  ["/v1/call/echo?timeout=30", "", 400, /timeout.*30s/],
  ["/v1/call/echo?priority=11", "", 400, /priority.*1 to 10/],
  ["/v1/call/echo?priorty=1", "", 400, /priorty.*priority, timeout/],
  ["/v1/call/echo?priority=1&priority=2", "", 400, /priority.*twice/],
  ["/v1/call/echo?attributes=[", "", 400, /attributes/],
  ["/v1/call/%E4%zz", "", 400, /url/i],
  [`/v1/call/${"长".repeat(200)}`, "", 400, /128 characters/],
  ["/v1/call/ecoh", "", 404, /echo/],
  ["/v1/submit/echo?budget=lots", "", 400, /budget.*5USD/],
  ["/v1/requests", '{"params":{}}', 400, /intent/],
  ["/v1/requests?idempotency_key=a", '{"request_id":"b","intent":"echo"}', 400, /idempotency_key.*twice/],
  ["/v1/tasks/a.>/cancel", "", 404, /task/],
  ["/v1/agents/nobody/ping", "", 400, /type:domain:instance/],
  ["/v1/nothing", "", 404, /openapi/],
])("bad input %# gets a problem document that names the cause", async (path, body, status, detail) => {
  const answer = await gateway.post(path, body);
  expect(answer.headers.get("content-type")).toContain("application/problem+json");
  expect(answer.body).toMatchObject({ status, retryable: false, detail: expect.stringMatching(detail) });
});

test.each([[[]], [["Expect: 100-continue"]]])("a body past 64 MiB is refused before it is sent %j", async (more) => {
  const { answer } = raw(gateway, ["POST /v1/call/echo HTTP/1.1", `Content-Length: ${2 ** 26 + 1}`, ...more, "", ""]);
  expect(await answer()).toMatch(/^HTTP\/1.1 413.*PAYLOAD_TOO_LARGE/s);
});

test("a body of unstated length is refused once it passes 64 MiB", async () => {
  const { socket, answer } = raw(gateway, ["POST /v1/call/echo HTTP/1.1", "Transfer-Encoding: chunked", "", ""]);
  const megabyte = Buffer.from(`100000\r\n${" ".repeat(2 ** 20)}\r\n`);
  for (let sent = 0; sent <= 64; sent++) socket.write(megabyte);
  expect(await answer()).toMatch(/^HTTP\/1.1 413.*PAYLOAD_TOO_LARGE/s);
});

test("slow clients are cut off, and a call that outlasts those limits is not", async () => {
  const strict = await embedSidecar(mesh.broker, undefined, { headersMs: 400, requestMs: 600 });
  release = gate();
  const call = strict.post("/v1/call/hold");
  const slow = [
    raw(strict, ["POST /v1/call/echo HTTP/1.1"]),
    raw(strict, ["POST /v1/call/echo HTTP/1.1", "Content-Length: 9", "", "{"]),
  ];
  await Promise.all(slow.map(({ socket }) => once(socket, "close")));
  for (const { answer } of slow) expect(await answer()).toMatch(/^HTTP\/1.1 408/);
  release.open("patient");
  expect((await call).body).toBe("patient");
});
