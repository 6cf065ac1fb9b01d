import { z } from "zod";
import { parseInput } from "../../../../protocol/errors.js";
import { agentIdSchema, tagSchema } from "../../../../protocol/names.js";
import {
  auditQuerySchema,
  decisionSchema,
  denialSchema,
  listDenials,
  sampleDecisions,
} from "../../../routing/audit.js";
import { explainLive } from "../../../routing/live-explanation.js";
import { documented, type RouteModule } from "../api.js";
import { optionsOf, payloadOf, queryOf, requireOperator } from "../request.js";
import { anyJson, optionsQuerySchema } from "../schemas.js";

const auditQuery = z.object({ limit: z.int(), since: z.string(), capability: z.string() }).partial();

export const explainRoutes: RouteModule = (app, api) => {
  app.post<{ Params: { capability: string }; Querystring: Record<string, unknown> }>(
    "/v1/explain/:capability",
    documented({
      summary: "Show where a call would go and why, without sending it",
      querystring: optionsQuerySchema.extend({ caller: z.string().optional() }),
      body: anyJson,
    }),
    (request) => {
      const { caller, ...options } = request.query;
      request.query = options;
      return explainLive(api.sidecar, {
        capability: parseInput(tagSchema, request.params.capability, "The capability"),
        input: payloadOf(request),
        options: optionsOf(request) ?? {},
        caller: parseInput(agentIdSchema.optional(), caller, "The caller"),
      });
    },
  );

  app.get(
    "/v1/audit",
    documented({
      summary: "A random sample of real routing decisions",
      querystring: auditQuery,
      response: { 200: z.object({ decisions: z.array(decisionSchema) }) },
    }),
    async (request) => {
      requireOperator(api, "Reading the audit");
      return { decisions: await sampleDecisions(api.sidecar.broker, queryOf(request, auditQuerySchema)) };
    },
  );

  app.get(
    "/v1/audit/denials",
    documented({
      summary: "The latest requests that the access policy denied",
      querystring: auditQuery,
      response: { 200: z.object({ denials: z.array(denialSchema) }) },
    }),
    async (request) => {
      requireOperator(api, "Reading the audit");
      return { denials: await listDenials(api.sidecar.broker, queryOf(request, auditQuerySchema)) };
    },
  );
};
