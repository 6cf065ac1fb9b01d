import type { FastifyReply } from "fastify";
import { z } from "zod";
import { stringifyJson } from "../../../../protocol/json.js";
import { documented, type RouteModule } from "../api.js";
import { sendJson } from "../reply.js";
import { bodyOf, requireOperator } from "../request.js";

type Named = { Params: { name: string } };
type Manage = typeof import("../../../schedules/manage.js");

const object = z.record(z.string(), z.unknown());

export const scheduleRoutes: RouteModule = (app, api) => {
  const answer = async (reply: FastifyReply, action: (manage: Manage) => Promise<unknown>) => {
    requireOperator(api, "Working with schedules");
    sendJson(reply, stringifyJson(await action(await import("../../../schedules/manage.js"))));
    return reply;
  };

  app.get("/v1/schedules", documented({ summary: "List the schedules" }), (_, reply) =>
    answer(reply, async ({ listSchedules }) => ({ schedules: await listSchedules(api.sidecar) })),
  );
  app.get<Named>("/v1/schedules/:name", documented({ summary: "One schedule" }), ({ params }, reply) =>
    answer(reply, ({ showSchedule }) => showSchedule(api.sidecar, params.name)),
  );
  app.put<Named>("/v1/schedules/:name", documented({ summary: "Save a schedule", body: object }), (request, reply) =>
    answer(reply, ({ saveSchedule }) =>
      saveSchedule(api.sidecar, { ...bodyOf(request, object), name: request.params.name }),
    ),
  );
  for (const verb of ["pause", "resume"]) {
    const summary = `${verb === "pause" ? "Pause" : "Resume"} a schedule`;
    app.post<Named>(`/v1/schedules/:name/${verb}`, documented({ summary }), ({ params }, reply) =>
      answer(reply, ({ pauseSchedule }) => pauseSchedule(api.sidecar, params.name, verb === "pause")),
    );
  }
  app.delete<Named>("/v1/schedules/:name", documented({ summary: "Delete a schedule" }), ({ params }) =>
    api.sidecar.directory.admin("schedule-delete", { name: params.name }),
  );
};
