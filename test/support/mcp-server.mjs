// An MCP server on the official SDK that knows nothing of the mesh. `node mcp-server.mjs` serves it on stdio.
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { inputRequired, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const text = (words) => ({ content: [{ type: "text", text: words }] });

export function createMcpServer() {
  const server = new McpServer({ name: "Tool Box", version: "1.0.0" });
  const tool = (name, shape, handler, more) =>
    server.registerTool(name, { description: `The ${name} tool`, inputSchema: z.object(shape), ...more }, handler);

  tool(
    "word_count",
    { text: z.string() },
    (given, { mcpReq }) => ({
      ...text("counted"),
      structuredContent: {
        words: given.text.split(/\s+/).filter(Boolean).length,
        traceparent: mcpReq._meta?.traceparent,
      },
    }),
    { outputSchema: z.object({ words: z.number(), traceparent: z.string().optional() }) },
  );
  tool("whoAmI", {}, () => ({ ...text("me"), structuredContent: { pid: process.pid, env: process.env } }));
  tool("fail", {}, () => ({ ...text("Out of paper"), isError: true }));
  tool("crash", {}, () => process.exit(3));
  // Reports that it has started, and writes `file` once it is cancelled.
  tool("hold", { file: z.string() }, async ({ file }, { mcpReq }) => {
    const cancelled = new Promise((resolve) => mcpReq.signal.addEventListener("abort", resolve));
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1, total: 2 };
    await mcpReq.notify({ method: "notifications/progress", params });
    await cancelled;
    writeFileSync(file, "cancelled");
    return text("too late");
  });
  tool("greet", {}, (_, { mcpReq }) => {
    const response = mcpReq.inputResponses?.who;
    if (response) return text(response.action === "accept" ? `Hello, ${response.content.name}` : "Hello, stranger");
    const requestedSchema = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };
    return inputRequired({ inputRequests: { who: inputRequired.elicit({ message: "Your name?", requestedSchema }) } });
  });
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) serveStdio(createMcpServer);
