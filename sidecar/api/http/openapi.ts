import { type FastifyInstance, fastify, type RouteOptions } from "fastify";
import { z } from "zod";
import manifest from "../../../package.json" with { type: "json" };
import { documented, NO_SCHEMAS } from "./api.js";
import { problemSchema } from "./schemas.js";

/** Serves /openapi.json for the routes that are added after this. Its libraries load on the first request. */
export function serveOpenApi(app: FastifyInstance): void {
  const routes: RouteOptions[] = [];
  app.addHook("onRoute", (route) => void routes.push(route));
  let description: Promise<unknown> | undefined;
  app.get("/openapi.json", documented({ summary: "This description" }), () => {
    description ??= describe(routes);
    return description;
  });
}

async function describe(routes: RouteOptions[]): Promise<unknown> {
  const { default: swagger } = await import("@fastify/swagger");
  const { jsonSchemaTransform, serializerCompiler, validatorCompiler } = await import("fastify-type-provider-zod");
  const outline = fastify({ exposeHeadRoutes: false, schemaController: NO_SCHEMAS });
  outline.setValidatorCompiler(validatorCompiler).setSerializerCompiler(serializerCompiler);
  await outline.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: { title: "Agent-Reach sidecar", version: manifest.version },
      components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
    },
    transform: jsonSchemaTransform,
  });
  for (const { method, url, config } of routes) {
    if (!config?.doc) continue;
    const response = { ...(config.doc.response ?? { 200: z.unknown() }), default: problemSchema };
    const schema = { ...config.doc, response, security: config.public ? [] : [{ token: [] }] };
    outline.route({ method, url, schema, handler: () => undefined });
  }
  await outline.ready();
  return outline.swagger();
}
