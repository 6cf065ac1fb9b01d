import { z } from "zod";
import { durationSchema } from "../../../../protocol/duration.js";
import { costQuerySchema, historyQuerySchema } from "../../../../protocol/queries.js";
import { gridOf } from "../../../observe/cost-sheet.js";
import { documented, type RouteModule } from "../api.js";
import { sendJson } from "../reply.js";
import { queryOf } from "../request.js";

const costsSchema = costQuerySchema.extend({ format: z.enum(["json", "csv"]).default("json") });
const overviewSchema = z.strictObject({
  window: durationSchema.refine((ms) => ms <= 3_600_000, "is at most 1h. Prometheus keeps longer series").optional(),
});
const USUAL_WINDOW = 900_000;

export const observeRoutes: RouteModule = (app, api) => {
  app.get(
    "/v1/traces",
    documented({ summary: "Search calls, tasks and runs, newest first", querystring: historyQuerySchema }),
    async (request, reply) => {
      const query = queryOf(request, historyQuerySchema);
      return sendJson(reply, JSON.stringify(await (await api.sidecar.insights()).history(query)));
    },
  );

  app.get<{ Params: { id: string } }>(
    "/v1/traces/:id",
    documented({ summary: "The journey of a trace, call, task, run or idempotency key" }),
    async (request, reply) =>
      sendJson(reply, JSON.stringify(await (await api.sidecar.insights()).journey(request.params.id))),
  );

  app.get(
    "/v1/costs",
    documented({
      summary: "Tokens, money and run time, by tenant, capability, agent or trace",
      querystring: costsSchema,
    }),
    async (request, reply) => {
      const { format, ...query } = queryOf(request, costsSchema);
      const costs = await (await api.sidecar.insights()).costs(query, format === "csv");
      if (format === "json") return sendJson(reply, JSON.stringify(costs));
      const { formatCsv } = await import("../../../../protocol/csv.js");
      const { header, cells } = gridOf(costs);
      reply.header("content-disposition", 'attachment; filename="costs.csv"');
      return reply.type("text/csv; charset=utf-8").send(formatCsv(header, cells));
    },
  );

  app.get(
    "/v1/overview",
    documented({ summary: "Traffic, backlog, load and health of the whole mesh", querystring: overviewSchema }),
    async (request, reply) => {
      const { window = USUAL_WINDOW } = queryOf(request, overviewSchema);
      return sendJson(reply, JSON.stringify((await api.sidecar.insights()).overview(window)));
    },
  );

  app.get("/metrics", documented({ summary: "Metrics for Prometheus" }), async (_request, reply) =>
    reply.type("text/plain; version=0.0.4; charset=utf-8").send((await api.sidecar.insights()).metrics()),
  );
};
