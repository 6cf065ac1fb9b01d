import { z } from "zod";
import { errorInfoSchema, parseInput } from "../../../../protocol/errors.js";
import { memberOf } from "../../../../protocol/members.js";
import { TASK_STATES } from "../../../../protocol/task.js";
import { RUN_PHASES, STEP_STATES } from "../../../workflows/view.js";
import { runJson } from "../../run-json.js";
import { pageJson, taskJson } from "../../task-json.js";
import { documented, type RouteModule } from "../api.js";
import { sendJson } from "../reply.js";
import { optionsOf, originOf, payloadOf, queryOf } from "../request.js";
import { anyJson, optionsQuerySchema, receiptSchema, taskSchema } from "../schemas.js";
import { EventStream } from "../sse.js";
import { sendReceipt } from "./tasks.js";

type ForRun = { Params: { id: string } };

const startSchema = z.strictObject({
  workflow: z
    .union([z.string(), z.looseObject({})], "must be a workflow, its YAML text, or a saved workflow's name")
    .describe("A workflow, its YAML text, or a saved workflow's name"),
  input: anyJson.optional(),
  break_before: z.array(z.string()).optional().describe("Steps to pause before"),
});

const listSchema = z
  .strictObject({
    state: z.enum(TASK_STATES),
    workflow: z.string(),
    tenant: z.string(),
    before: z.string(),
    limit: z.coerce.number().int().min(1).max(1000),
  })
  .partial();

const getSchema = z.strictObject({ results: z.stringbool().optional() });
const resumeSchema = z.strictObject({ step: z.string().optional() });

const stepSchema = z
  .object({
    capability: z.string(),
    workflow: z.string(),
    task_id: z.string(),
    agent: z.string(),
    started_at: z.string(),
    ended_at: z.string(),
    used_fallback: z.boolean(),
    items: z.object({ total: z.number(), completed: z.number(), running: z.number(), failed: z.number() }),
    question: anyJson,
    result: anyJson,
    error: errorInfoSchema,
  })
  .partial()
  .extend({ name: z.string(), state: z.enum(STEP_STATES), needs: z.array(z.string()) });

const runSchema = taskSchema.extend({
  workflow: z.string(),
  version: z.number().optional(),
  phase: z.enum(RUN_PHASES),
  steps: z.array(stepSchema),
  edges: z.array(z.object({ from: z.string(), to: z.string() })),
});

const CONTROLS = {
  cancel: "Cancel a run, and compensate its finished steps",
  retry: "Go on with a failed run, keeping its finished steps",
} as const;

export const runRoutes: RouteModule = (app, api) => {
  const response = { 200: taskSchema };

  app.post(
    "/v1/runs",
    documented({
      summary: "Start a run of a workflow",
      querystring: optionsQuerySchema,
      body: startSchema,
      response: { 202: receiptSchema },
    }),
    async (request, reply) => {
      const body = payloadOf(request, "The body");
      const { workflow, break_before } = parseInput(startSchema, body.value, "The body");
      const input = memberOf(body, "input");
      const options = { ...optionsOf(request), break_before };
      return sendReceipt(reply, await api.sidecar.runs.start(workflow, input, options, originOf(request, api)));
    },
  );

  app.get(
    "/v1/runs",
    documented({
      summary: "List runs, newest first",
      querystring: listSchema,
      response: { 200: z.object({ runs: z.array(taskSchema), next: z.string().optional() }) },
    }),
    async (request, reply) => {
      const origin = originOf(request, api);
      return sendJson(
        reply,
        await pageJson("runs", queryOf(request, listSchema), (filter) => api.sidecar.runs.list(filter, origin)),
      );
    },
  );

  app.get<ForRun>(
    "/v1/runs/:id",
    documented({
      summary: "Read a run, with its steps and their edges",
      querystring: getSchema,
      response: { 200: runSchema },
    }),
    async (request, reply) => {
      const run = await api.sidecar.runs.inspect(
        request.params.id,
        originOf(request, api),
        queryOf(request, getSchema),
      );
      return sendJson(reply, runJson(run));
    },
  );

  app.get<ForRun>(
    "/v1/runs/:id/events",
    documented({ summary: "Follow a run's steps as server-sent events" }),
    (request, reply) => {
      const stream = new EventStream(reply);
      return stream.run(async () => {
        for await (const run of api.sidecar.runs.follow(request.params.id, originOf(request, api))) {
          stream.send("run", runJson(run));
          await stream.drained();
        }
      });
    },
  );

  app.post<ForRun>(
    "/v1/runs/:id/resume",
    documented({ summary: "Let a run pass its breakpoints", querystring: resumeSchema, response }),
    async (request, reply) => {
      const { step } = queryOf(request, resumeSchema);
      return sendJson(reply, taskJson(await api.sidecar.runs.resume(request.params.id, step, originOf(request, api))));
    },
  );

  for (const verb of ["cancel", "retry"] as const) {
    app.post<ForRun>(
      `/v1/runs/:id/${verb}`,
      documented({ summary: CONTROLS[verb], response }),
      async (request, reply) =>
        sendJson(reply, taskJson(await api.sidecar.tasks[verb](request.params.id, originOf(request, api)))),
    );
  }
};
