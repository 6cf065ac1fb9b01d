// An HTTP agent at /echo and /deal, and an A2A agent at /rpc. The A2A SDK would round large integers.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { readExactly, split, writeExactly } from "../wide/payloads.js";

const cardAt = (port) => ({
  name: "echo",
  description: "Echoes",
  version: "1",
  capabilities: { streaming: true },
  defaultInputModes: ["application/json"],
  defaultOutputModes: ["application/json"],
  skills: ["echo", "deal"].map((id) => ({ id, name: id, description: id, tags: [] })),
  supportedInterfaces: [{ url: `http://127.0.0.1:${port}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
});

function* dealt(payload) {
  const { chunks, result } = split(payload);
  for (const chunk of chunks) yield ["chunk", chunk];
  yield ["result", result];
}

function* a2aEvents({ id, params: { message } }) {
  const ids = { taskId: crypto.randomUUID(), contextId: "bench" };
  const event = (result) => ["message", { jsonrpc: "2.0", id, result }];
  yield event({ task: { id: ids.taskId, contextId: ids.contextId, status: { state: "TASK_STATE_WORKING" } } });
  const { data: payload } = message.parts[0];
  for (const [name, data] of message.metadata.skillId === "deal" ? dealt(payload) : [["result", payload]]) {
    const artifact = { artifactId: "out", parts: [{ data }] };
    yield event({ artifactUpdate: { ...ids, artifact, lastChunk: name === "result" } });
  }
  yield event({ statusUpdate: { ...ids, status: { state: "TASK_STATE_COMPLETED" } } });
}

export default function ({ port }) {
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const body = await buffer(request);
    if (request.method === "GET" || request.url === "/echo") {
      response.setHeader("content-type", "application/json");
      return response.end(request.method === "GET" ? JSON.stringify(cardAt(port)) : body);
    }
    response.setHeader("content-type", "text/event-stream");
    for (const [name, data] of (request.url === "/deal" ? dealt : a2aEvents)(readExactly(body.toString()))) {
      response.write(`event: ${name}\ndata: ${writeExactly(data)}\n\n`);
    }
    response.end();
  });
  return once(server.listen(port, "127.0.0.1"), "listening");
}
