import { AgentCard, Role } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  JsonRpcTransportHandler,
  ServerCallContext,
} from "@a2a-js/sdk/server";
import { echoLoad } from "../lib/load.js";
import { serveJson } from "../lib/serve-json.js";

const cardAt = (port) =>
  AgentCard.fromJSON({
    name: "echo",
    version: "1",
    capabilities: {},
    defaultInputModes: ["application/json"],
    defaultOutputModes: ["application/json"],
    supportedInterfaces: [{ url: `http://127.0.0.1:${port}/`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  });

/** Its fastest form: a plain message in reply, so no task is stored, and its JSON-RPC handler with no framework. */
function serve(port) {
  const executor = {
    async execute({ userMessage, contextId }, bus) {
      bus.publish(AgentEvent.message({ ...userMessage, role: Role.ROLE_AGENT, contextId }));
      bus.finished();
    },
    async cancelTask() {},
  };
  const handler = new JsonRpcTransportHandler(
    new DefaultRequestHandler(cardAt(port), new InMemoryTaskStore(), executor),
  );
  return serveJson(port, (body) => handler.handle(body, new ServerCallContext({ requestedVersion: "1.0" })));
}

export default async function ({ payload: bytes, port, isWorker }) {
  if (isWorker) return serve(port);
  const client = await new ClientFactory().createFromAgentCard(cardAt(port));
  return echoLoad(bytes, async (value, n) => {
    const message = { messageId: String(n), role: Role.ROLE_USER, parts: [{ content: { $case: "data", value } }] };
    return (await client.sendMessage({ message })).parts[0].content.value;
  });
}
