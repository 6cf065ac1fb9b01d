import { z } from "zod";
import { cardSchema } from "../../../../protocol/card.js";
import { parseInput, ReachError } from "../../../../protocol/errors.js";
import { stringifyJson } from "../../../../protocol/json.js";
import { type Manifest, manifestSchema, offersOf, specOf } from "../../../../protocol/manifest.js";
import { agentIdSchema } from "../../../../protocol/names.js";
import { documented, type RouteModule } from "../api.js";
import { isLoopback } from "../guard.js";
import { sendJson } from "../reply.js";
import { bodyOf, queryOf } from "../request.js";

const fieldsSchema = z.record(z.string(), z.unknown());
const listSchema = z.object({ all: z.stringbool().optional() });
const statusSchema = z.enum([...cardSchema.shape.status.options, "offline"]);

export const agentRoutes: RouteModule = (app, api) => {
  app.get(
    "/v1/agents",
    documented({
      summary: "List the agents that are online, or all that are remembered",
      querystring: listSchema,
      response: {
        200: z.object({ agents: z.array(z.looseObject({ agent_id: z.string(), status: statusSchema })) }),
      },
    }),
    (request, reply) => {
      const agents = api.sidecar.directory.agents(queryOf(request, listSchema).all);
      sendJson(reply, stringifyJson({ agents }));
    },
  );

  app.post<{ Params: { agent_id: string } }>(
    "/v1/agents/:agent_id/ping",
    documented({ summary: "Time a round trip to an agent's sidecar" }),
    (request) => api.sidecar.ping(parseInput(agentIdSchema, request.params.agent_id, "The agent id")),
  );

  app.get("/v1/agent", documented({ summary: "This sidecar's own id, and its manifest's endpoint" }), () => ({
    agent_id: api.sidecar.id,
    endpoint: api.manifest?.endpoint,
  }));

  app.put(
    "/v1/agent",
    { ...documented({ summary: "Attach an SDK's agent", body: fieldsSchema }), bodyLimit: 1024 * 1024 },
    async (request) => {
      const { id } = api.sidecar;
      if (!api.manifest) {
        throw new ReachError("CONFLICT", "This sidecar only calls. Start it with a manifest that names an agent_id.");
      }
      const fields = bodyOf(request, fieldsSchema, "The agent");
      const declared = parseInput(manifestSchema, { ...fields, agent_id: fields.agent_id ?? id }, "The agent");
      const wanted = specOf({ ...declared, group: declared.group ?? id.split(":")[1] }).agent_id;
      if (wanted !== id && !(wanted.endsWith(":*") && id.startsWith(wanted.slice(0, -1)))) {
        throw new ReachError(
          "FORBIDDEN",
          `This is the sidecar of ${id}, not ${declared.agent_id}. Make the two ids equal.`,
        );
      }
      checkAddresses(declared, request.ip);
      await api.attach(declared, request.headers["if-none-match"] === "*");
      return { agent_id: id };
    },
  );
};

/** An agent may not turn its sidecar on a third party. */
export function checkAddresses(declared: Manifest, from: string): void {
  for (const url of [
    declared.endpoint,
    declared.health_url,
    ...offersOf(declared).map(({ offer }) => offer.endpoint),
  ]) {
    const host = url && new URL(url).hostname.replace(/^\[|\]$/g, "");
    if (!host || isLoopback(host) || host === from.replace(/^::ffff:/, "")) continue;
    throw new ReachError(
      "FORBIDDEN",
      `${host} is neither loopback nor your address. Set endpoint in the sidecar's manifest.`,
    );
  }
}
