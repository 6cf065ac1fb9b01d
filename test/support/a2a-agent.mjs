// An agent on the A2A SDK that knows nothing of the mesh. `node a2a-agent.mjs` prints its URL; tests may also import it.
//
// Its skill `shout` answers text in capitals, and data with `{ echo, traceparent }`. These texts do more:
// count (streams three chunks), ask (wants a city), hold (waits for `release` or a cancel), fail, and hi (no task).
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { AgentCard, formatSSEEvent, Message, SSE_HEADERS, StreamResponse } from "@a2a-js/sdk";
import { LegacyJsonRpcTransportHandler } from "@a2a-js/sdk/compat/v0_3/server";
import * as sdk from "@a2a-js/sdk/server";

export async function startA2aAgent({ version = "1.0", streaming = true, port = 0, token } = {}) {
  const agent = { url: "", started: [], cancelled: [], release() {}, dropConnections() {}, async close() {} };
  const held = new Map();
  const contexts = new Map();
  const publish = (bus, json) => {
    const { $case, value } = StreamResponse.fromJSON(json).payload;
    bus.publish(sdk.AgentEvent[$case](value));
  };

  const executor = {
    async execute({ taskId, contextId, userMessage, task, context }, bus) {
      const ids = { taskId, contextId };
      const [part] = Message.toJSON(userMessage).parts;
      const say = (words) => ({ messageId: crypto.randomUUID(), role: "ROLE_AGENT", parts: [{ text: words }] });
      const status = (state, words) =>
        publish(bus, {
          statusUpdate: { ...ids, status: { state: `TASK_STATE_${state}`, message: words && say(words) } },
        });
      const artifact = (content, more = { lastChunk: true }) =>
        publish(bus, { artifactUpdate: { ...ids, artifact: { artifactId: "out", parts: [content] }, ...more } });
      const traceparent = context.state.get(sdk.STATE_HEADERS_KEY).traceparent;
      if (part.text === "hi") return publish(bus, { message: say("hello") });

      if (task) bus.publish(sdk.AgentEvent.task(task));
      else {
        agent.started.push({ taskId, part, traceparent, metadata: userMessage.metadata });
        contexts.set(taskId, contextId);
        publish(bus, { task: { id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" } } });
      }
      status("WORKING");
      if (task) artifact({ text: `Sunny in ${part.text}` });
      else if (part.text === "ask") return status("INPUT_REQUIRED", "Which city?");
      else if (part.text === "fail") return status("FAILED", "Out of paper");
      else if (part.text === "count") {
        for (const [at, word] of ["一", "二", "三"].entries())
          artifact({ text: word }, { append: at > 0, lastChunk: at === 2 });
      } else if (part.text === "hold") {
        status("WORKING", "Holding");
        if (!(await new Promise((resolve) => held.set(taskId, resolve)))) return;
        artifact({ text: "released" });
      } else
        artifact(
          part.data === undefined ? { text: part.text.toUpperCase() } : { data: { echo: part.data, traceparent } },
        );
      status("COMPLETED");
    },
    async cancelTask(taskId, bus) {
      agent.cancelled.push(taskId);
      publish(bus, {
        statusUpdate: { taskId, contextId: contexts.get(taskId), status: { state: "TASK_STATE_CANCELED" } },
      });
      held.get(taskId)?.(false);
    },
  };

  const server = createServer();
  await once(server.listen(port, "127.0.0.1"), "listening");
  agent.url = `http://127.0.0.1:${server.address().port}`;
  const about = {
    name: "Town Crier",
    description: "Says things loudly",
    version: "1.0.0",
    capabilities: { streaming },
    defaultInputModes: ["text/plain", "application/json"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: [{ id: "shout", name: "Shout", description: "Repeats text in capitals", tags: ["text"] }],
  };
  const url = `${agent.url}/rpc`;
  const card = { ...about, supportedInterfaces: [{ url, protocolBinding: "JSONRPC", protocolVersion: version }] };
  const handler = new sdk.DefaultRequestHandler(AgentCard.fromJSON(card), new sdk.InMemoryTaskStore(), executor);
  const rpc = version === "0.3" ? new LegacyJsonRpcTransportHandler(handler) : new sdk.JsonRpcTransportHandler(handler);

  server.on("request", async (request, response) => {
    const json = (body) => response.setHeader("content-type", "application/json").end(JSON.stringify(body));
    if (token && request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end();
    if (request.url === "/.well-known/agent-card.json") {
      return json(version === "0.3" ? { ...about, url, protocolVersion: "0.3.0" } : card);
    }
    if (request.url !== "/rpc") return response.writeHead(404).end();
    const body = JSON.parse(await text(request));
    const context = sdk.defaultServerCallContextBuilder({ headers: request.headers, requestedVersion: version });
    const answer = await rpc.handle(body, context);
    if (!answer[Symbol.asyncIterator]) return json(answer);
    try {
      for await (const event of answer) {
        if (!response.headersSent) response.writeHead(200, SSE_HEADERS);
        response.write(formatSSEEvent(event));
      }
    } catch (error) {
      if (!response.headersSent)
        return json({ jsonrpc: "2.0", id: body.id, error: sdk.JsonRpcTransportHandler.mapToJSONRPCError(error) });
    }
    response.end();
  });

  agent.release = () => {
    for (const resolve of held.values()) resolve(true);
  };
  agent.dropConnections = () => server.closeAllConnections();
  agent.close = async () => {
    server.close();
    server.closeAllConnections();
  };
  return agent;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log(`listening at ${(await startA2aAgent()).url}`);
