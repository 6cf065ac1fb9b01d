import type { FastifyReply } from "fastify";
import { z } from "zod";
import { durationSchema } from "../../../../protocol/duration.js";
import { parseInput } from "../../../../protocol/errors.js";
import { memberOf } from "../../../../protocol/members.js";
import { tagSchema } from "../../../../protocol/names.js";
import { TASK_STATES } from "../../../../protocol/task.js";
import { toTraceId } from "../../../../protocol/trace.js";
import type { Receipt } from "../../../requests.js";
import { pageJson, taskJson } from "../../task-json.js";
import { documented, type RouteModule } from "../api.js";
import { sendJson, sendResult } from "../reply.js";
import { header, optionsOf, originOf, payloadOf, queryOf } from "../request.js";
import { anyJson, optionsQuerySchema, receiptSchema, taskSchema } from "../schemas.js";
import { EventStream } from "../sse.js";

type ForTask = { Params: { id: string } };

const requestSchema = z.strictObject({
  request_id: z.union([z.string().min(1), z.number(), z.bigint()]).optional(),
  intent: z.string(),
  params: anyJson.optional(),
  priority: z.union([z.string(), z.number()]).optional(),
});

const listSchema = z
  .strictObject({
    state: z.enum(TASK_STATES),
    capability: tagSchema,
    tenant: z.string(),
    trace_id: z.string().transform(toTraceId),
    parent_id: z.string(),
    before: z.string(),
    limit: z.coerce.number().int().min(1).max(1000),
  })
  .partial();

const getSchema = z.strictObject({ wait: durationSchema.optional(), input: z.stringbool().optional() });
const eventsSchema = z.strictObject({ after: z.string().optional() });
const answerSchema = z.strictObject({ question: z.string().optional() });

const CONTROLS = {
  cancel: "Cancel a task and the work nested in it",
  retry: "Run a failed task again, under the same id and key",
  replay: "Run a task's input as a new task",
} as const;

export const sendReceipt = (reply: FastifyReply, receipt: Receipt): FastifyReply =>
  reply
    .code(202)
    .headers({ location: `/v1/tasks/${receipt.id}`, "reach-trace-id": receipt.trace_id })
    .send(receipt);

export const taskRoutes: RouteModule = (app, api) => {
  const accepted = { querystring: optionsQuerySchema, response: { 202: receiptSchema } };
  const response = { 200: taskSchema };

  app.post<{ Params: { capability: string } }>(
    "/v1/submit/:capability",
    documented({ summary: "Store a task", body: anyJson, ...accepted }),
    async (request, reply) => {
      const work = [request.params.capability, payloadOf(request), optionsOf(request)] as const;
      return sendReceipt(reply, await api.sidecar.tasks.submit(...work, originOf(request, api)));
    },
  );

  app.post(
    "/v1/requests",
    documented({ summary: "Store a task for an intent, once for each request_id", body: requestSchema, ...accepted }),
    async (request, reply) => {
      const body = payloadOf(request, "The body");
      const { request_id, intent, priority } = parseInput(requestSchema, body.value, "The body");
      const key = request_id?.toString();
      const options = optionsOf(request, { idempotency_key: key, priority });
      const origin = originOf(request, api);
      if (key !== undefined) origin.trace ??= { traceId: toTraceId(key) };
      return sendReceipt(reply, await api.sidecar.tasks.submit(intent, memberOf(body, "params"), options, origin));
    },
  );

  app.get(
    "/v1/tasks",
    documented({
      summary: "List tasks, newest first",
      querystring: listSchema,
      response: { 200: z.object({ tasks: z.array(taskSchema), next: z.string().optional() }) },
    }),
    async (request, reply) => {
      const origin = originOf(request, api);
      return sendJson(
        reply,
        await pageJson("tasks", queryOf(request, listSchema), (filter) => api.sidecar.tasks.list(filter, origin)),
      );
    },
  );

  app.get<ForTask>(
    "/v1/tasks/:id",
    documented({ summary: "Read a task, or wait for it", querystring: getSchema, response }),
    async (request, reply) => {
      const { wait, input } = queryOf(request, getSchema);
      const { id } = request.params;
      const origin = originOf(request, api);
      const awaited = wait ? await api.sidecar.tasks.wait(id, wait, origin) : undefined;
      return sendJson(
        reply,
        taskJson(awaited && !input ? awaited : await api.sidecar.tasks.get(id, origin, { input })),
      );
    },
  );

  app.get<ForTask>(
    "/v1/tasks/:id/result",
    documented({ summary: "Wait for a task, and get its result or its error" }),
    async (request, reply) =>
      sendResult(reply, await api.sidecar.tasks.result(request.params.id, originOf(request, api))),
  );

  app.get<ForTask>(
    "/v1/tasks/:id/events",
    documented({
      summary: "Follow a task as server-sent events. Resume with Last-Event-ID",
      querystring: eventsSchema,
    }),
    (request, reply) => {
      const stream = new EventStream(reply);
      return stream.run(async () => {
        // Our ids also carry the attempt of the last chunk, so that a resumed reader learns of a new one.
        const last = header(request, "last-event-id") ?? queryOf(request, eventsSchema).after;
        let [after, current = ""] = last?.split("~") ?? [];
        for await (const event of api.sidecar.tasks.events(request.params.id, after, originOf(request, api))) {
          // The attempt that completes may have sent no chunk.
          const { attempt } = event.type === "chunk" ? event : event.task;
          if (event.type === "chunk" || event.task.state === "completed") {
            if (current !== "" && current !== String(attempt)) stream.send("attempt", JSON.stringify({ attempt }));
            current = String(attempt);
          }
          const data = event.type === "chunk" ? event.chunk.json : taskJson(event.task);
          stream.send(event.type, data, `${event.id}~${current}`);
          await stream.drained();
        }
      });
    },
  );

  for (const verb of ["cancel", "retry", "replay"] as const) {
    app.post<ForTask>(
      `/v1/tasks/:id/${verb}`,
      documented({ summary: CONTROLS[verb], response }),
      async (request, reply) =>
        sendJson(reply, taskJson(await api.sidecar.tasks[verb](request.params.id, originOf(request, api)))),
    );
  }

  app.post<ForTask>(
    "/v1/tasks/:id/answer",
    documented({ summary: "Answer a task's question", querystring: answerSchema, body: anyJson, response }),
    async (request, reply) => {
      const { question } = queryOf(request, answerSchema);
      const answer = payloadOf(request, "The answer");
      const task = await api.sidecar.tasks.answer(request.params.id, question, answer, originOf(request, api));
      return sendJson(reply, taskJson(task));
    },
  );
};
