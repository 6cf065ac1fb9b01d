import { ListTasksRequest, SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import * as old from "a2a-sdk-0.3/client";
import { beforeAll, expect, test } from "vitest";
import { apiOf } from "../support/adapted.js";
import { testMesh } from "../support/mesh.js";
import { joinShowcase, saveShout, TRACE_ID, TRACEPARENT } from "../support/showcase.js";
import { until } from "../support/until.js";

let mesh;
let seen;
let gateway;
let client;
let otherClient;

const clientOf = (api, path = "") =>
  new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl: api.fetch })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl: api.fetch }),
  }).createFromUrl(api.url + path);

const ask = (skillId, part, { configuration, ...message }: Record<string, unknown> = {}) =>
  SendMessageRequest.fromJSON({
    message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [part], metadata: { skillId }, ...message },
    configuration,
  });
const send = async (request, by = client, options?) => Task.toJSON(await by.sendMessage(request, options));
const resultOf = (task) => task.artifacts[0].parts[0];
const post = async (body: string, headers = {}) =>
  (await gateway.fetch(`${gateway.url}/a2a/echo`, { method: "POST", body, headers })).text();

async function all(events) {
  const list = [];
  for await (const event of events) list.push(event);
  return list;
}

beforeAll(async () => {
  mesh = await testMesh();
  seen = await joinShowcase(mesh);
  gateway = await apiOf(mesh.broker);
  [client, otherClient] = await Promise.all([clientOf(gateway), clientOf(await apiOf(mesh.broker))]);
});

test("the official client lists skills and calls one, under its own trace", async () => {
  const { skills } = await client.getAgentCard();
  expect(skills.map(({ id }) => id)).toEqual(["count", "echo", "fail", "hold", "interview", "text.upper", "工单创建"]);
  const metadata = { skillId: "工单创建", "agent-reach/options": { priority: "high" } };
  const task = await send(ask("", { data: {} }, { metadata, contextId: "chat-1" }), client, {
    serviceParameters: { traceparent: TRACEPARENT },
  });
  expect(task).toMatchObject({ contextId: "chat-1", status: { state: "TASK_STATE_COMPLETED" } });
  expect(resultOf(task).data).toMatchObject({ trace: TRACE_ID, priority: 8 });
  expect(Task.toJSON(await otherClient.getTask({ id: task.id }))).toEqual(task);
});

test("a capability has a card of its own, and text fills its one required field", async () => {
  const own = await clientOf(gateway, "/a2a/text.upper/");
  expect((await own.getAgentCard()).skills).toMatchObject([{ id: "text.upper" }]);
  expect(resultOf(await send(ask(undefined, { text: "abc" }), own)).data).toEqual({ upper: "ABC" });
  expect(resultOf(await send(ask("echo", { text: "abc" }))).data).toEqual({ text: "abc" });
  expect(resultOf(await send(ask("echo", { text: '{"a":1}' }))).data).toEqual({ a: 1 });
});

test("chunks are appended to the artifact, and the result replaces them", async () => {
  const events = (await all(client.sendMessageStream(ask("count", { data: {} })))).map(StreamResponse.toJSON);
  const pieces = events.flatMap(({ artifactUpdate: it }) =>
    it ? [[it.artifact.parts[0].text, !!it.append, !!it.lastChunk]] : [],
  );
  expect(pieces).toEqual([
    ["一", false, false],
    ["二", true, false],
    ["三", true, false],
    ["done", false, true],
  ]);
  expect([Object.keys(events[0]), events.at(-1).statusUpdate.status.state]).toEqual([["task"], "TASK_STATE_COMPLETED"]);
});

test("another gateway follows and cancels a task", async () => {
  const { id } = await send(ask("hold", { data: {} }, { configuration: { returnImmediately: true } }));
  await until(() => seen.holding > seen.cancelled);
  const following = otherClient.resubscribeTask({ id });
  await following.next();
  expect(Task.toJSON(await otherClient.cancelTask({ id })).status.state).toBe("TASK_STATE_CANCELED");
  expect(StreamResponse.toJSON((await all(following)).at(-1)).statusUpdate.status.state).toBe("TASK_STATE_CANCELED");
  await until(() => seen.holding === seen.cancelled);
});

test("questions are answered one by one, through any gateway", async () => {
  const first = await send(ask("interview", { data: {} }));
  expect(first.status).toMatchObject({
    state: "TASK_STATE_INPUT_REQUIRED",
    message: { parts: [{ text: "Which city?" }] },
  });
  const second = await send(ask(undefined, { text: "杭州" }, { taskId: first.id }), otherClient);
  expect(second.status.message.parts).toEqual([{ text: "Which day?" }]);
  expect(resultOf(await send(ask(undefined, { text: "Monday" }, { taskId: first.id }))).text).toBe("杭州 on Monday");
});

test("a message that is sent again makes no second task, and tasks are listed by page", async () => {
  const message = (n) => ask("echo", { data: { n } }, { messageId: "same", contextId: "paged" });
  const before = seen.runs;
  const ids = [await send(message(1)), await send(message(1), otherClient), await send(message(2))].map(({ id }) => id);
  expect([ids[0] === ids[1], seen.runs - before]).toEqual([true, 2]);
  const page = (pageToken) =>
    client.listTasks(ListTasksRequest.fromJSON({ contextId: "paged", pageSize: 1, pageToken }));
  const one = await page("");
  const two = await page(one.nextPageToken);
  expect([one.totalSize, one.tasks[0].id, two.tasks[0].id, two.nextPageToken]).toEqual([2, ids[2], ids[0], ""]);
});

test("the 0.3 client lists, calls, streams and cancels", async () => {
  const fetchImpl = gateway.fetch;
  const legacy = await new old.ClientFactory({
    transports: [new old.JsonRpcTransportFactory({ fetchImpl })],
    cardResolver: new old.DefaultAgentCardResolver({ fetchImpl }),
  }).createFromUrl(gateway.url);
  const message = (skillId) => ({
    message: {
      kind: "message",
      messageId: crypto.randomUUID(),
      role: "user",
      parts: [{ kind: "data", data: { a: 1 } }],
      metadata: { skillId },
    },
  });
  expect(await legacy.getAgentCard()).toMatchObject({ protocolVersion: "0.3.0", skills: { length: 7 } });
  expect((await legacy.sendMessage(message("echo"))).artifacts[0].parts).toEqual([{ kind: "data", data: { a: 1 } }]);
  const events = await all(legacy.sendMessageStream(message("count")));
  expect(events.flatMap(({ artifact }) => artifact?.parts[0].text ?? [])).toEqual(["一", "二", "三", "done"]);
  expect(events.at(-1)).toMatchObject({ final: true, status: { state: "completed" } });
  const { id } = await legacy.sendMessage({ ...message("hold"), configuration: { blocking: false } });
  expect((await legacy.cancelTask({ id })).status.state).toBe("canceled");
});

test("a hand-written 0.3 request waits for its result, with its 64-bit integers unchanged", async () => {
  const part = '{"kind":"data","data":{"id":9223372036854775807}}';
  const body = `{"jsonrpc":"2.0","id":1,"method":"message/send","params":{"message":{"kind":"message","messageId":"1","role":"user","parts":[${part}]}}}`;
  expect(await post(body)).toContain(part);
});

test("refusals have the protocol's codes and say what to do", async () => {
  const failed = await send(ask("fail", { data: {} }));
  expect(failed.status).toMatchObject({
    state: "TASK_STATE_FAILED",
    message: { parts: [{ text: expect.stringContaining("Out of paper") }] },
  });
  await expect(client.cancelTask({ id: failed.id })).rejects.toMatchObject({ envelopeCode: -32002 });
  await expect(all(client.resubscribeTask({ id: failed.id }))).rejects.toMatchObject({ envelopeCode: -32004 });
  await expect(client.getTask({ id: "no such.*" })).rejects.toMatchObject({ envelopeCode: -32001 });
  await expect(send(ask(undefined, { text: "x" }))).rejects.toThrow("Name a skill");
  await expect(send(ask("text.upper", { data: { words: 1 } }))).rejects.toThrow(/INVALID_INPUT.*words/);
  await expect(all(client.sendMessageStream(ask("ecko", { text: "x" })))).rejects.toThrow(/NO_CANDIDATE.*echo/);
  expect(JSON.parse(await post("{")).error.code).toBe(-32700);
  expect(JSON.parse(await post("{}", { "a2a-version": "2.0" })).error.code).toBe(-32009);
});

test("a saved workflow is a skill, and its approval is a question", async () => {
  await saveShout(gateway);
  expect((await (await clientOf(gateway)).getAgentCard()).skills.at(-1).id).toBe("workflow:shout");
  const { id, status } = await send(ask("workflow:shout", { data: { words: "abc" } }));
  expect(status.state).toBe("TASK_STATE_INPUT_REQUIRED");
  expect(resultOf(await send(ask(undefined, { text: "同意" }, { taskId: id }))).data).toEqual({ upper: "ABC" });
});

test("tokens and the access policy apply", async () => {
  expect((await fetch(`${gateway.url}/.well-known/agent-card.json`)).status).toBe(401);
  expect((await fetch(`${gateway.url}/a2a`, { method: "POST", body: "{}" })).status).toBe(401);
  await gateway.sidecar.directory.admin("policy-apply", { allow: [{ callers: "shop:*", capabilities: "echo" }] });
  const shop = await clientOf(await apiOf(mesh.broker, "shop:web:1"));
  expect((await shop.getAgentCard()).skills).toMatchObject([{ id: "echo" }]);
  await expect(send(ask("count", { data: {} }), shop)).rejects.toThrow("FORBIDDEN");
  const { id } = await send(ask("echo", { data: {} }));
  await expect(shop.getTask({ id })).rejects.toMatchObject({ envelopeCode: -32001 });
});
