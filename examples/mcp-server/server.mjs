// An ordinary MCP server. Nothing in it knows of the mesh.
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const stock = new Map([
  ["tea", 120],
  ["coffee", 8],
]);
const answer = (item) => {
  const structuredContent = { item, left: stock.get(item) ?? 0 };
  return { structuredContent, content: [{ type: "text", text: JSON.stringify(structuredContent) }] };
};

serveStdio(() => {
  const server = new McpServer({ name: "warehouse", version: "1.0.0" });
  server.registerTool(
    "check",
    { description: "How many of an item are in stock", inputSchema: z.object({ item: z.string() }) },
    ({ item }) => answer(item),
  );
  server.registerTool(
    "reserve",
    { description: "Take items out of stock", inputSchema: z.object({ item: z.string(), count: z.int().min(1) }) },
    ({ item, count }) => {
      const left = stock.get(item) ?? 0;
      if (count > left) throw new Error(`Only ${left} of ${item} are left.`);
      stock.set(item, left - count);
      return answer(item);
    },
  );
  server.registerTool("wipe", { description: "Forget all stock" }, () => {
    stock.clear();
    return { content: [] };
  });
  return server;
});
