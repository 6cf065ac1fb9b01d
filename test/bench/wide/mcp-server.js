// An MCP server on stdio with one tool. It is written by hand, because the JavaScript SDK rounds large integers.
import { readExactly, writeExactly } from "./payloads.js";

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "echo", version: "1" },
  }),
  ping: () => ({}),
  "tools/list": () => ({ tools: [{ name: "echo", inputSchema: { type: "object" } }] }),
  "tools/call": (params) => ({ content: [], structuredContent: params.arguments }),
};

function answer({ id, method, params }) {
  if (id === undefined) return;
  const result = methods[method]?.(params);
  const error = result ? undefined : { code: -32601, message: "Method not found" };
  process.stdout.write(`${writeExactly({ jsonrpc: "2.0", id, result, error })}\n`);
}

let pending = "";
process.stdin.setEncoding("utf8").on("data", (piece) => {
  const lines = piece.split("\n");
  lines[0] = pending + lines[0];
  pending = lines.pop();
  for (const line of lines) answer(readExactly(line));
});
