import type { Sidecar } from "../../sidecar.js";
import { documented, type RouteModule } from "../http/api.js";
import { anyJson } from "../http/schemas.js";
import type { McpEndpoint } from "./endpoint.js";

export const mcpRoutes: RouteModule = (app, api) => {
  const endpoints = new WeakMap<Sidecar, Promise<McpEndpoint>>();
  const doc = documented({
    summary: "MCP over streamable HTTP: capabilities and saved workflows as tools",
    body: anyJson,
  });
  for (const method of ["POST", "GET", "DELETE"]) {
    app.route({
      method,
      url: "/mcp",
      ...(method === "POST" && doc),
      async handler(request, reply) {
        const { sidecar } = api;
        // The SDK loads with the first request.
        const endpoint =
          endpoints.get(sidecar) ?? import("./endpoint.js").then(({ McpEndpoint }) => new McpEndpoint(sidecar));
        endpoints.set(sidecar, endpoint);
        return (await endpoint).serve(request, reply, api.calls);
      },
    });
  }
};
