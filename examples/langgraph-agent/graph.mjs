// An ordinary LangGraph.js agent, which knows nothing of the mesh. Its model is scripted, so it needs no key:
// put any chat model that can call tools in its place.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { z } from "zod";

const STOCK = new Map([
  ["tea", 12],
  ["龙井", 3],
]);

const stock = tool(({ item }) => `${STOCK.get(item) ?? 0} of ${item}`, {
  name: "stock",
  description: "How many of an item are in stock",
  schema: z.object({ item: z.string() }),
});

/** Looks up the question's last word, and then words the answer. */
class ScriptedModel extends BaseChatModel {
  _llmType() {
    return "scripted";
  }

  bindTools() {
    return this;
  }

  async _generate(messages) {
    const { type, text } = messages.at(-1);
    const item = text.match(/\p{L}+/gu)?.at(-1) ?? "";
    const message = new AIMessage({
      content: type === "tool" ? `We have ${text}.` : "",
      tool_calls: type === "tool" ? [] : [{ id: "1", name: "stock", args: { item } }],
      usage_metadata: { input_tokens: 20, output_tokens: 5, total_tokens: 25 },
    });
    return { generations: [{ text: message.text, message }] };
  }
}

const model = new ScriptedModel({}).bindTools([stock]);

export const graph = new StateGraph(MessagesAnnotation)
  .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
  .addNode("tools", new ToolNode([stock]))
  .addEdge(START, "model")
  .addConditionalEdges("model", toolsCondition)
  .addEdge("tools", "model")
  .compile();
