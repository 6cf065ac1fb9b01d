// The graph joins the mesh, with cancelling and token counts. With a mesh up:
//   node examples/langgraph-agent/agent.mjs
//   agent-reach call shop.ask '{"question": "How much is left of the tea?"}'
import { connect } from "agent-reach";
import { graph } from "./graph.mjs";

async function ask({ question }, { signal, usage }) {
  const { messages } = await graph.invoke({ messages: [{ role: "user", content: question }] }, { signal });
  await usage({ tokens: messages.reduce((sum, message) => sum + (message.usage_metadata?.total_tokens ?? 0), 0) });
  return messages.at(-1).text;
}

const agent = await connect({ agentId: "assistant:shop", capabilities: { "shop.ask": ask } });
console.log(`${agent.id} is ready`);
