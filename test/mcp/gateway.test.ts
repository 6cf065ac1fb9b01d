import * as current from "@modelcontextprotocol/client";
import * as currentStdio from "@modelcontextprotocol/client/stdio";
import * as old from "@modelcontextprotocol/sdk/client/index.js";
import * as oldStdio from "@modelcontextprotocol/sdk/client/stdio.js";
import * as oldHttp from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema, ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { normalizeTag } from "../../protocol/names.js";
import { toolNameOf } from "../../sidecar/api/mcp/tool-name.js";
import { apiOf } from "../support/adapted.js";
import { cleanUp } from "../support/cleanup.js";
import { testMesh } from "../support/mesh.js";
import { CLI } from "../support/process.js";
import { joinShowcase, saveShout, TRACE_ID, TRACEPARENT } from "../support/showcase.js";
import { until } from "../support/until.js";

const INFO = { name: "test", version: "1" };
const ANSWERS = { "Which city?": "杭州", "Which day?": "Monday" };
const TICKET = toolNameOf({ kind: "capability", name: "工单创建" });

let mesh;
let seen;
let gateway;

async function connect(era: string, way: string, { api = gateway, args = [], query = "" } = {}) {
  const heard = { changes: 0 };
  const onChanged = () => void heard.changes++;
  const answer = ({ params }) => ({ action: "accept", content: { answer: ANSWERS[params.message] ?? "yes" } });
  const capabilities = { elicitation: { form: {} } };
  const isCurrent = era === "current";
  const client = isCurrent
    ? new current.Client(INFO, {
        capabilities,
        versionNegotiation: { mode: { pin: "2026-07-28" } },
        listChanged: { tools: { onChanged, debounceMs: 0 } },
      })
    : new old.Client(INFO, { capabilities });
  client.setRequestHandler(isCurrent ? "elicitation/create" : ElicitRequestSchema, answer);
  if (!isCurrent) client.setNotificationHandler(ToolListChangedNotificationSchema, onChanged);
  await client.connect(
    way === "http"
      ? new (isCurrent ? current : oldHttp).StreamableHTTPClientTransport(new URL(`${api.url}/mcp${query}`), {
          fetch: api.fetch,
        })
      : new (isCurrent ? currentStdio : oldStdio).StdioClientTransport({
          command: process.execPath,
          args: [CLI, "mcp", ...args],
          env: mesh.broker.env,
        }),
  );
  cleanUp(() => client.close());
  return {
    heard,
    close: () => client.close(),
    tools: async () => (await client.listTools()).tools,
    call: (params, options?) =>
      isCurrent ? client.callTool(params, options) : client.callTool(params, undefined, options),
  };
}

/** One request of the current revision, by hand. */
async function request(api, method: string, params, capabilities = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": capabilities,
  };
  const response = await api.fetch(`${api.url}/mcp`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": method,
      "mcp-name": params.name ?? params.taskId,
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } }),
  });
  const { result, error } = await response.json();
  return result ?? error;
}

beforeAll(async () => {
  mesh = await testMesh();
  seen = await joinShowcase(mesh);
  gateway = await apiOf(mesh.broker);
});

describe.each([
  ["current", "http"],
  ["previous", "http"],
  ["current", "stdio"],
  ["previous", "stdio"],
])("the %s official client over %s", (era, way) => {
  let client;
  beforeAll(async () => {
    client = await connect(era, way);
  });

  test("lists and calls tools, under its own trace", async () => {
    const tools = await client.tools();
    expect(tools.map(({ name }) => name)).toEqual([
      "count",
      "echo",
      "fail",
      "hold",
      "interview",
      "text__upper",
      TICKET,
    ]);
    expect(tools[5]).toMatchObject({
      title: "text.upper",
      inputSchema: { required: ["words"] },
      annotations: { idempotentHint: true },
    });
    expect(await client.call({ name: "text__upper", arguments: { words: "abc" } })).toMatchObject({
      content: [{ type: "text", text: '{"upper":"ABC"}' }],
      structuredContent: { upper: "ABC" },
    });
    const _meta = { traceparent: TRACEPARENT, "agent-reach/options": { priority: "high" } };
    expect((await client.call({ name: TICKET, _meta })).structuredContent).toMatchObject({
      trace: TRACE_ID,
      priority: 8,
    });
  });

  test("gets failures that a model can act on", async () => {
    const textOf = async (params) => {
      const { isError, content } = await client.call(params);
      return isError && content[0].text;
    };
    expect(await textOf({ name: "fail" })).toMatch(/AGENT_ERROR.*Out of paper/);
    expect(await textOf({ name: "text__upper", arguments: { words: 1 } })).toMatch(/INVALID_INPUT.*words/);
    await expect(client.call({ name: "nothing" })).rejects.toMatchObject({ code: -32602 });
  });

  test("gets each chunk once as progress, and answers questions", async () => {
    const messages = [];
    const onprogress = ({ message }) => messages.push(message);
    // The clients drop progress that arrives together with a result.
    seen.afterChunk = (chunk) => until(() => messages.includes(chunk));
    cleanUp(() => {
      seen.afterChunk = () => undefined;
    });
    expect((await client.call({ name: "interview" }, { onprogress })).content).toEqual([
      { type: "text", text: "杭州 on Monday" },
    ]);
    expect(messages.filter((message) => /^(first|second)$/.test(message))).toEqual(["first", "second"]);
  });

  test("cancels at the agent", async () => {
    const stop = new AbortController();
    const held = client.call({ name: "hold" }, { signal: stop.signal }).catch(() => "stopped");
    await until(() => seen.holding > seen.cancelled);
    stop.abort();
    expect(await held).toBe("stopped");
    await until(() => seen.holding === seen.cancelled);
  });

  test("hears of an agent that comes and goes", async () => {
    const names = async () => (await client.tools()).map(({ name }) => name);
    const before = client.heard.changes;
    const late = await mesh.join({ agentId: "late", capabilities: { late: () => 1 } });
    await until(() => client.heard.changes > before);
    expect(await names()).toContain("late");
    await late.close();
    await until(async () => !(await names()).includes("late"));
  });
});

test("a question is answered through another gateway, and a client that cannot answer is told how", async () => {
  const other = await apiOf(mesh.broker);
  const canAsk = { elicitation: {} };
  const { inputRequests, requestState } = await request(gateway, "tools/call", { name: "interview" }, canAsk);
  const inputResponses = { [Object.keys(inputRequests)[0]]: { action: "accept", content: { answer: "杭州" } } };
  const next = await request(other, "tools/call", { name: "interview", requestState, inputResponses }, canAsk);
  expect(Object.values(next.inputRequests)).toMatchObject([{ params: { message: "Which day?" } }]);
  expect((await request(other, "tools/call", { name: "interview", requestState: "x" }, canAsk)).code).toBe(-32602);
  expect((await request(other, "tools/call", { name: "interview" })).content[0].text).toMatch(
    /Which city.*task answer/s,
  );
});

test("a client with the tasks extension polls, answers and cancels slow work", async () => {
  const polls = { elicitation: {}, extensions: { "io.modelcontextprotocol/tasks": {} } };
  const send = (method, params) => request(gateway, method, params, polls);
  const [held, { taskId }, quick] = await Promise.all(
    ["hold", "interview", "count"].map((name) => send("tools/call", { name })),
  );
  expect([held.resultType, quick.resultType === "task" || quick.content[0].text === "done"]).toEqual(["task", true]);
  await send("tasks/cancel", { taskId: held.taskId });
  expect((await send("tasks/get", { taskId: held.taskId })).status).toBe("cancelled");
  const result = await until(async () => {
    const task = await send("tasks/get", { taskId });
    for (const [key, { params }] of Object.entries(task.inputRequests ?? {})) {
      await send("tasks/update", {
        taskId,
        inputResponses: { [key]: { action: "accept", content: { answer: ANSWERS[params.message] } } },
      });
    }
    return task.result;
  });
  expect(result.content[0].text).toBe("杭州 on Monday");
});

test("a saved workflow is a tool, and its approval is a question", async () => {
  await saveShout(gateway);
  const client = await connect("current", "http");
  expect((await client.tools()).at(-1)).toMatchObject({ name: "Run_shout", description: "Shouts, with approval" });
  expect((await client.call({ name: "Run_shout", arguments: { words: "abc" } })).structuredContent).toEqual({
    upper: "ABC",
  });
});

test("tokens, the access policy and allow-lists apply", async () => {
  expect((await fetch(`${gateway.url}/mcp`, { method: "POST", body: "{}" })).status).toBe(401);
  expect(await (await connect("current", "http", { query: "?allow=text.*,echo" })).tools()).toHaveLength(2);
  await gateway.sidecar.directory.admin("policy-apply", {
    allow: [{ callers: "shop:*", capabilities: ["工单创建", "hold"] }],
  });
  const api = await apiOf(mesh.broker, "shop:web:1");
  const onStdio = await connect("previous", "stdio", { args: ["--as", "shop:web:1"] });
  for (const client of [await connect("current", "http", { api }), onStdio]) {
    expect((await client.tools()).map(({ name }) => name)).toEqual(["hold", TICKET]);
    expect((await client.call({ name: TICKET })).structuredContent.caller).toBe("shop:web:1");
    await expect(client.call({ name: "echo" })).rejects.toThrow("not open to this caller");
  }

  // A client that quits leaves no work behind.
  void onStdio.call({ name: "hold" }).catch(() => undefined);
  await until(() => seen.holding > seen.cancelled);
  await onStdio.close();
  await until(() => seen.holding === seen.cancelled);
});

test("every tag has a legal tool name of its own", () => {
  expect(
    ["translate", "report.summarize", "工单创建"].map((name) => toolNameOf({ kind: "capability", name })),
  ).toMatchInlineSnapshot(`
    [
      "translate",
      "report__summarize",
      "tool_Xaed366125068",
    ]
  `);
  const name = fc.oneof(
    fc.string({ unit: fc.constantFrom("a", "_", ".", "-", "工", " "), minLength: 1, maxLength: 5 }),
    fc.string({ unit: "grapheme", minLength: 1, maxLength: 128, size: "max" }),
  );
  const offering = fc.record({ kind: fc.constantFrom("capability", "workflow"), name: name.map(normalizeTag) });
  const distinct = fc.uniqueArray(offering, { selector: (each) => each.kind + each.name, minLength: 30 });
  fc.assert(
    fc.property(distinct, (all) => {
      const names = all.map(toolNameOf);
      expect(names.filter((each) => !/^[\w-]{1,64}$/.test(each))).toEqual([]);
      expect(new Set(names).size).toBe(all.length);
    }),
    { seed: 8, numRuns: 30 },
  );
});
