// Callers that speak to a gateway's port. They send and receive text, and read it after the clock has stopped.
import { createParser } from "eventsource-parser";
import { Pool } from "undici";
import { join, readExactly } from "./payloads.js";

function client({ url, token }) {
  const pool = new Pool(url);
  const send = (method, path, body, more) => {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json", ...more };
    return pool.request({ method, path, body, headers });
  };
  const text = async (...request) => (await send(...request)).body.text();
  return { send, get: (path) => text("GET", path), post: (...request) => text("POST", ...request) };
}

function eventsIn(text) {
  const events = [];
  createParser({ onEvent: (event) => events.push(event) }).feed(text);
  return events;
}

export function http(parameters) {
  const { send, get, post } = client(parameters);
  const start = async (path, body) => JSON.parse(await post(path, body)).id;
  const resultOf = (id) => get(`/v1/tasks/${id}/result`);
  const echo = (text) => () => [readExactly(text)];
  async function whenAsked(id) {
    const { body } = await send("GET", `/v1/tasks/${id}/events`);
    let asked;
    const parser = createParser({
      onEvent({ data }) {
        if (data.includes('"input_required"')) asked = data;
      },
    });
    const decoder = new TextDecoder();
    for await (const piece of body) {
      parser.feed(decoder.decode(piece, { stream: true }));
      if (asked) return asked;
    }
  }
  return {
    call: async ({ text }) => echo(await post("/v1/call/echo", text)),
    keyed: async ({ text }) => echo(await post(`/v1/call/echo?idempotency_key=${crypto.randomUUID()}`, text)),
    task: async ({ text }) => echo(await resultOf(await start("/v1/submit/echo", text))),
    run: async ({ text }) => echo(await resultOf(await start("/v1/runs", `{"workflow":"relay","input":${text}}`))),
    async stream({ text }) {
      const events = await post("/v1/call/deal", text, { accept: "text/event-stream" });
      const named = (name) => eventsIn(events).flatMap(({ event, data }) => (event === name ? readExactly(data) : []));
      return () => [join(named("chunk"), named("result")[0])];
    },
    async broadcast({ text }) {
      const answer = await post("/v1/broadcast/everyone", text);
      return () => readExactly(answer).outcomes.map(({ result }) => result);
    },
    async ask({ text }) {
      const id = await start("/v1/submit/ask", text);
      const asked = await whenAsked(id);
      await post(`/v1/tasks/${id}/answer`, text);
      const result = await resultOf(id);
      return () => [readExactly(asked).questions[0].question, readExactly(result)];
    },
  };
}

export function a2a(parameters) {
  const { post } = client(parameters);
  function send(path, text, { method = "SendMessage", taskId = "" } = {}) {
    const head = `"messageId":"${crypto.randomUUID()}","taskId":"${taskId}","role":"ROLE_USER"`;
    const params = `{"message":{${head},"parts":[{"data":${text}}]}}`;
    return post(`/a2a/${path}`, `{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}`);
  }
  const resultIn = (answer) => readExactly(answer).result?.task.artifacts?.[0].parts[0].data ?? answer;
  const echo = (answer) => () => [resultIn(answer)];
  return {
    task: async ({ text }) => echo(await send("echo", text)),
    keyed: async ({ text }) => echo(await send(`echo?idempotency_key=${crypto.randomUUID()}`, text)),
    run: async ({ text }) => echo(await send("workflow:relay", text)),
    async stream({ text }) {
      const events = await send("deal", text, { method: "SendStreamingMessage" });
      return () => {
        const updates = eventsIn(events).flatMap(({ data }) => readExactly(data).result.artifactUpdate ?? []);
        const parts = updates.map(({ artifact }) => artifact.parts[0].data);
        return [join(parts.slice(0, -1), parts.at(-1))];
      };
    },
    async ask({ text }) {
      const asked = await send("ask", text);
      const result = await send("ask", text, { taskId: /"task":\{"id":"([^"]+)"/.exec(asked)[1] });
      return () => [readExactly(asked).result.task.status.message.parts[0].data, resultIn(result)];
    },
  };
}

export function mcp(parameters) {
  const { post } = client(parameters);
  const version = "2026-07-28";
  function callTool(name, text, meta, more) {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": version,
      "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
      ...meta,
    };
    const params = `{"arguments":${text},${JSON.stringify({ name, _meta, ...more }).slice(1)}`;
    return post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`, {
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": version,
      "mcp-method": "tools/call",
      "mcp-name": name,
    });
  }
  const messagesIn = (answer) => (answer[0] === "{" ? [answer] : eventsIn(answer).map(({ data }) => data));
  /** Without the copy as text, whose integers stand inside a string. */
  const resultIn = (answer) => {
    const last = messagesIn(answer).at(-1);
    const copy = JSON.stringify(JSON.parse(last).result?.content[0].text);
    return readExactly(last.replace(copy, '""')).result?.structuredContent ?? answer;
  };
  const echo = (answer) => () => [resultIn(answer)];
  return {
    task: async ({ text }) => echo(await callTool("echo", text)),
    keyed: async ({ text }) =>
      echo(await callTool("echo", text, { "agent-reach/options": { idempotency_key: crypto.randomUUID() } })),
    run: async ({ text }) => echo(await callTool("Run_relay", text)),
    async stream({ text }) {
      const answer = await callTool("deal", text, { progressToken: 1 });
      return () => {
        const notices = messagesIn(answer).slice(0, -1);
        const chunks = notices.map((notice) => readExactly(JSON.parse(notice).params.message));
        return [join(chunks, resultIn(answer))];
      };
    },
    // A form's answer is a string, so the payload goes back as its text.
    async ask({ text }) {
      const { inputRequests, requestState } = JSON.parse(messagesIn(await callTool("ask", text)).at(-1)).result;
      const [[key, { params }]] = Object.entries(inputRequests);
      const inputResponses = { [key]: { action: "accept", content: { answer: text } } };
      const answer = await callTool("ask", text, {}, { inputResponses, requestState });
      return () => [params.message, JSON.parse(messagesIn(answer).at(-1)).result.content[0].text].map(readExactly);
    },
  };
}
