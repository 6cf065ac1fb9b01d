import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createParser } from "eventsource-parser";
import { ApiTokens } from "../../broker/api-tokens.js";
import { manifestSchema } from "../../protocol/manifest.js";
import { Standalone } from "../../sidecar/api/standalone.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { launchCli } from "../support/process.js";

export function writeManifest(content, name = "agent.yaml") {
  const path = join(tempDir(), name);
  writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

export function clientOf(url, token) {
  const send = async (method, path, body?, headers = {}, signal?) =>
    fetch(url + path, {
      method,
      signal,
      headers: { authorization: `Bearer ${token}`, ...headers },
      body: body === undefined || typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body),
    });
  const read = async (pending) => {
    const response = await pending;
    const bytes = Buffer.from(await response.arrayBuffer());
    const isJson = /json/.test(response.headers.get("content-type") ?? "");
    const text = bytes.toString();
    return { status: response.status, headers: response.headers, bytes, text, body: isJson ? JSON.parse(text) : text };
  };
  const get = (path, headers?) => read(send("GET", path, undefined, headers));
  const post = (path, body?, headers?, signal?) => read(send("POST", path, body, headers, signal));
  return {
    url,
    token,
    send,
    get,
    post,
    put: (path, body) => read(send("PUT", path, body)),
    submit: async (path, body?, headers?) => (await post(`/v1/submit/${path}`, body, headers)).body.id,
    finished: async (id) => (await get(`/v1/tasks/${id}?wait=40s`)).body,
  };
}

/** `agent-reach sidecar` as a process of its own. With no manifest, a gateway. */
export async function spawnSidecar(broker, manifest?, { args = [], env = {} } = {}) {
  const command = ["sidecar", ...(manifest ? [writeManifest(manifest)] : []), "--port", "0", ...args];
  const process = launchCli(command, { env: { ...broker.env, ...env } });
  const [, id, url] = await process.waitFor(/^(\S+) is ready at (\S+)\n/m);
  return { ...process, id, ...clientOf(url, new ApiTokens(broker.dir).find(id).token) };
}

/** The same in this process, where a test can shorten its waits. */
export async function embedSidecar(broker, manifest?, options = {}) {
  const standalone = await Standalone.start({
    location: { dir: broker.dir },
    host: "127.0.0.1",
    port: 0,
    manifest: manifest && manifestSchema.parse(manifest),
    ...options,
  });
  cleanUp(() => standalone.close(0));
  return clientOf(standalone.url, standalone.token);
}

/** A plain web server. A test sets `work` and `control`; what they return is the JSON answer. */
export async function webAgent(port = 0) {
  const agent = {
    url: "",
    port,
    received: [],
    controls: [],
    work: undefined,
    control: undefined,
    reset() {
      Object.assign(agent, { received: [], controls: [], work: ({ body }) => body.payload, control: () => ({}) });
    },
    async stop() {
      server.close().closeAllConnections();
    },
  };
  agent.reset();
  const server = createServer(async (request, response) => {
    const raw = await text(request).catch(() => undefined);
    if (raw === undefined) return;
    const got = { text: raw, body: raw ? JSON.parse(raw) : null, request, response, headers: request.headers };
    const isControl = Boolean(got.body?.action);
    (isControl ? agent.controls : agent.received).push(got);
    const answer = await (isControl ? agent.control : agent.work)(got);
    if (answer !== undefined) reply(response, 200, JSON.stringify(answer));
  }).listen(port, "127.0.0.1");
  await once(server, "listening");
  agent.port = server.address().port;
  agent.url = `http://127.0.0.1:${agent.port}`;
  cleanUp(agent.stop);
  return agent;
}

export function reply(response, status, body?, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body));
}

export const report = (envelope, verb, body?) =>
  fetch(`${envelope.report_url}/${verb}`, { method: "POST", body: JSON.stringify(body) });

export async function* eventsOf(response) {
  const events = [];
  const parser = createParser({ onEvent: ({ event, id, data }) => events.push({ event, id, data: JSON.parse(data) }) });
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    parser.feed(chunk);
    yield* events.splice(0);
  }
}

export async function allEvents(pending) {
  const all = [];
  for await (const event of eventsOf(await pending)) all.push(event);
  return all;
}

/** With no policy a tenant is only a label. */
export async function applyPolicy(broker, policy) {
  const operator = await Sidecar.start({ location: { dir: broker.dir }, chores: false });
  await operator.directory.admin("policy-apply", policy);
  await operator.close(0);
}

export const SSE = { accept: "text/event-stream" };
