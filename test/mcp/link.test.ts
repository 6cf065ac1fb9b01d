import { existsSync } from "node:fs";
import { join } from "node:path";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as OldServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { beforeAll, describe, expect, test } from "vitest";
import { adaptedSidecar, apiOf, MCP_SERVER, nodeCommand, openAdapted } from "../support/adapted.js";
import { tempDir } from "../support/cleanup.js";
import { createMcpServer } from "../support/mcp-server.mjs";
import { failureOf, reaches, testMesh } from "../support/mesh.js";
import { CLI, launchCli } from "../support/process.js";
import { serve } from "../support/serve.js";
import { until } from "../support/until.js";

const REFERENCE = new URL("../../node_modules/@modelcontextprotocol/server-everything/dist/index.js", import.meta.url);

let mesh;
let caller;

const serveMcp = async (listener) => `${await serve(listener)}/mcp`;

function oldServer() {
  const server = new OldServer({ name: "old", version: "1" });
  server.registerTool("ping", {}, () => ({ content: [{ type: "text", text: "pong" }] }));
  return server;
}

async function answered(capability: string, answer) {
  const task = await caller.submit(capability, {});
  await reaches(task, "input_required");
  const [{ question }] = (await task.status()).questions;
  await task.answer(answer);
  return { question, result: await task.result() };
}

beforeAll(async () => {
  mesh = await testMesh();
  caller = await mesh.join();
});

describe("the reference server, through `agent-reach sidecar --mcp`", () => {
  const allow = "echo,get-sum,get-structured-content,get-tiny-image,trigger-long-*,trigger-elicitation-request";
  let gateway;
  beforeAll(async () => {
    const args = [
      "sidecar",
      "--mcp",
      nodeCommand(REFERENCE, "stdio"),
      "--allow",
      allow,
      "--prefix",
      "ref",
      "--port",
      "0",
    ];
    await launchCli(args, { env: mesh.broker.env }).waitFor("is ready");
    gateway = await apiOf(mesh.broker);
  });

  test("offers the allowed tools only, with their schemas", async () => {
    const [card] = gateway.sidecar.directory.offering("ref.*");
    expect(card.capabilities).toHaveLength(6);
    expect(await caller.call("ref.echo", { message: "你好" })).toBe("Echo: 你好");
    expect(await caller.call("ref.get-structured-content", { location: "Chicago" })).toHaveProperty("temperature");
    expect((await caller.call("ref.get-tiny-image", {})).content).toContainEqual(
      expect.objectContaining({ type: "image" }),
    );
    expect(await failureOf(caller.call("ref.get-sum", { a: 1 }))).toMatchObject({ code: "INVALID_INPUT" });
    expect(await failureOf(caller.call("ref.get-env", {}))).toMatchObject({ code: "NO_CANDIDATE" });
  });

  test("its progress is streamed, and its question reaches the task's caller", async () => {
    const chunks = [];
    for await (const chunk of caller.stream("ref.trigger-long-running-operation", { duration: 0.02, steps: 2 }))
      chunks.push(chunk);
    expect(chunks).toEqual([
      { progress: 1, total: 2 },
      { progress: 2, total: 2 },
    ]);
    const { result } = await answered("ref.trigger-elicitation-request", { name: "小明" });
    expect(JSON.stringify(result)).toContain("小明");
  });
});

describe.each(["stdio", "http"])("a current server over %s", (way) => {
  beforeAll(async () => {
    const mcp = way === "stdio" ? MCP_SERVER : await serveMcp(toNodeHandler(createMcpHandler(createMcpServer)));
    await adaptedSidecar(mesh.broker, { agent_id: way, mcp, prefix: way });
  });

  test("answers under the caller's trace, and fails with its own reason", async () => {
    const task = await caller.submit(`${way}.word_count`, { text: "a b c" });
    expect(await task.result()).toEqual({ words: 3, traceparent: expect.stringContaining(task.traceId) });
    expect(await failureOf(caller.call(`${way}.fail`, {}))).toMatchObject({
      code: "AGENT_ERROR",
      message: "Out of paper",
    });
  });

  test("asks a task's caller, and tells a call that it cannot", async () => {
    expect(await answered(`${way}.greet`, "小明")).toMatchObject({
      question: { message: "Your name?" },
      result: "Hello, 小明",
    });
    expect((await answered(`${way}.greet`, null)).result).toBe("Hello, stranger");
    expect((await failureOf(caller.call(`${way}.greet`, {}))).message).toMatch(/Your name.*as a task/);
  });

  test("is cancelled with the task", async () => {
    const file = join(tempDir(), "cancelled");
    const task = await caller.submit(`${way}.hold`, { file });
    for await (const event of task.events()) if (event.type === "chunk") break;
    await task.cancel();
    await until(() => existsSync(file));
  });
});

test("a child gets none of the mesh's secrets, is restarted after a crash, and stops with its sidecar", async () => {
  const env = { ...mesh.broker.env, REACH_TOKEN: "a-token-of-the-mesh-0123456789", WANTED: "是", UNWANTED: "no" };
  const sidecar = launchCli(["sidecar", "--mcp", MCP_SERVER, "--env", "WANTED", "--port", "0"], { env });
  await sidecar.waitFor(/tool-box:default:\S+ is ready/);
  const before = await caller.call("whoami", {});
  expect(Object.keys(before.env).filter((name) => /^REACH_|^NATS_|WANTED/.test(name))).toEqual(["WANTED"]);

  expect((await failureOf(caller.call("crash", {}))).code).toBe("OUTCOME_UNKNOWN");
  const after = await caller.call("whoami", {});
  expect(after.pid).not.toBe(before.pid);
  sidecar.kill();
  expect(await sidecar.exited).toBe(0);
  expect(() => process.kill(after.pid, 0)).toThrow("ESRCH");
});

test("an older server is reached again after it has lost its session, and the oldest transport works", async () => {
  const sessions = new Map();
  const mcp = await serveMcp(async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id) return sessions.has(id) ? sessions.get(id).handleRequest(request, response) : response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (made) => void sessions.set(made, transport),
    });
    await oldServer().connect(transport);
    await transport.handleRequest(request, response);
  });
  await adaptedSidecar(mesh.broker, { mcp, prefix: "session" });
  expect(await caller.call("session.ping", {})).toBe("pong");
  sessions.clear();
  expect(await caller.call("session.ping", {})).toBe("pong");

  let stream;
  const sse = await serveMcp(async (request, response) => {
    if (request.url.startsWith("/messages")) return stream.handlePostMessage(request, response);
    if (request.method !== "GET") return response.writeHead(405).end();
    stream = new SSEServerTransport("/messages", response);
    await oldServer().connect(stream);
  });
  await adaptedSidecar(mesh.broker, { mcp: sse, prefix: "sse" });
  expect(await caller.call("sse.ping", {})).toBe("pong");
});

test.each(["current", "older"])("a call to a %s HTTP server that dies ends at once", async (era) => {
  const handler = toNodeHandler(createMcpHandler(createMcpServer, { legacy: "stateless" }));
  const sockets = new Set();
  const mcp = await serveMcp((request, response) => {
    sockets.add(request.socket);
    if (era === "older" && request.headers["mcp-method"]) return response.writeHead(400).end();
    return handler(request, response);
  });
  await adaptedSidecar(mesh.broker, { mcp, prefix: era });
  const task = await caller.submit(`${era}.hold`, { file: "/dev/null" });
  for await (const event of task.events()) if (event.type === "chunk") break;
  for (const socket of sockets) socket.destroy();
  expect((await failureOf(task.result())).code).toBe("OUTCOME_UNKNOWN");
});

test("64-bit integers and Unicode line separators survive the link and the gateway, over HTTP and stdio", async () => {
  await mesh.join({ agentId: "echo", capabilities: { echo: (input) => input } });
  const { url, headers } = await apiOf(mesh.broker);
  await adaptedSidecar(mesh.broker, { mcp: `${url}/mcp`, headers, allow: "echo", prefix: "overhttp" });
  const mcp = nodeCommand(new URL(`file://${CLI}`), "mcp");
  await adaptedSidecar(mesh.broker, { mcp, env: mesh.broker.env, allow: "echo", prefix: "overstdio" });
  const input = { id: 9223372036854775807n, list: [-9007199254740993n], text: "9223372036854775807\u2028\u2029" };
  for (const name of ["overhttp.echo", "overstdio.echo"]) expect(await caller.call(name, input)).toEqual(input);
});

test("a server that does not start is quoted", async () => {
  await expect(openAdapted({ mcp: "echo API_KEY is missing >&2; exit 2" })).rejects.toThrow(
    /exit code 2. API_KEY is missing/,
  );
  await expect(openAdapted({ mcp: await serveMcp((_, response) => response.writeHead(401).end()) })).rejects.toThrow(
    "credentials",
  );
});
