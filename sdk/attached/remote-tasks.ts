import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { parseJson } from "../../protocol/json.js";
import { Payload } from "../../protocol/payload.js";
import { isFinished } from "../../protocol/task.js";
import type { Origin, TaskEvent } from "../../sidecar/requests.js";
import type { Backend } from "../backend.js";
import { asJson, errorOfProblem, type HttpClient, type HttpRequest, isAway, RETRY_PAUSE_MS } from "./http-client.js";
import {
  asOutcome,
  attemptOf,
  headersOf,
  inMs,
  queryOf,
  queryOfOptions,
  receiptSchema,
  serverEvents,
  taskSchema,
} from "./wire.js";

/** A longer wait is made of several, each of which is bounded. */
const LONGEST_WAIT_MS = 60_000;

const asTask = asJson(taskSchema);

function about(id: string, method: HttpRequest["method"], rest: string, origin?: Origin): HttpRequest {
  const path = `/v1/tasks/${encodeURIComponent(id)}${rest}`;
  return { method, path, headers: headersOf(origin), signal: origin?.signal };
}

/** The task store, through the sidecar's HTTP API. Waits carry on across a restart of the sidecar. */
export function remoteTasks(http: HttpClient): Backend["tasks"] {
  const act = (verb: string) => (id: string, origin?: Origin) => http.send(about(id, "POST", verb, origin), asTask);
  return {
    submit(capability, input, options, origin) {
      const path = `/v1/submit/${encodeURIComponent(capability)}${queryOfOptions(options)}`;
      return http.send({ method: "POST", path, headers: headersOf(origin), body: input.json }, asJson(receiptSchema));
    },
    get: (id, origin, wanted) => http.send(about(id, "GET", queryOf({ input: wanted?.input }), origin), asTask),
    async wait(id, ms, origin) {
      const deadline = performance.now() + ms;
      for (;;) {
        const wait = Math.min(Math.max(Math.ceil(deadline - performance.now()), 0), LONGEST_WAIT_MS);
        const task = await http.send(about(id, "GET", queryOf({ wait: inMs(wait) }), origin), asTask);
        if (isFinished(task.state) || performance.now() >= deadline) return task;
      }
    },
    result: (id, origin) => http.send(about(id, "GET", "/result", origin), asOutcome),
    events: (id, after, origin) => followEvents(http, id, after, origin),
    async list(filter) {
      const request = { method: "GET", path: `/v1/tasks${queryOf({ ...filter })}` } as const;
      return (await http.send(request, asJson(z.object({ tasks: z.array(taskSchema) })))).tasks;
    },
    cancel: act("/cancel"),
    retry: act("/retry"),
    replay: act("/replay"),
    answer: (id, question, answer, origin) =>
      http.send({ ...about(id, "POST", `/answer${queryOf({ question })}`, origin), body: answer.json }, asTask),
  };
}

async function* followEvents(
  http: HttpClient,
  taskId: string,
  from: string | undefined,
  origin: Origin | undefined,
): AsyncGenerator<TaskEvent> {
  let after = from;
  let attempt = 1;
  for (;;) {
    const request = about(taskId, "GET", `/events${queryOf({ after })}`, origin);
    const response = await http.send(request, async (opened) => opened);
    try {
      for await (const { event, data, id = "" } of serverEvents(response)) {
        if (event === "error") throw errorOfProblem(data);
        if (event === "attempt") attempt = attemptOf(data);
        if (event === "chunk") yield { id, type: "chunk", attempt, chunk: Payload.fromLine(data) };
        if (event === "state") yield { id, type: "state", task: taskSchema.parse(parseJson(data)) };
        after = id || after;
      }
      return;
    } catch (thrown) {
      const error = http.explain(thrown, origin?.signal);
      if (!isAway(error)) throw error;
      await sleep(RETRY_PAUSE_MS);
    }
  }
}
