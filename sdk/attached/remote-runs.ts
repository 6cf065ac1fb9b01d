import { z } from "zod";
import { Payload, stringifyWithPayloads } from "../../protocol/payload.js";
import { RUN_PHASES, type RunView, STEP_STATES } from "../../sidecar/workflows/view.js";
import type { Backend } from "../backend.js";
import { asJson, type HttpClient } from "./http-client.js";
import { headersOf, payloadSchema, queryOf, queryOfOptions, receiptSchema, taskSchema } from "./wire.js";

const stepSchema = z.looseObject({
  name: z.string(),
  state: z.enum(STEP_STATES),
  needs: z.array(z.string()),
  question: payloadSchema.optional(),
  result: payloadSchema.optional(),
});

const runFieldsSchema = z.object({
  workflow: z.string(),
  phase: z.enum(RUN_PHASES),
  steps: z.array(stepSchema),
  edges: z.array(z.object({ from: z.string(), to: z.string() })),
});

const runSchema = z
  .unknown()
  .transform((run): RunView => ({ ...taskSchema.parse(run), ...runFieldsSchema.parse(run) }));

/** Runs of workflows, through the sidecar's HTTP API. */
export function remoteRuns(http: HttpClient): Backend["runs"] {
  const pathOf = (id: string) => `/v1/runs/${encodeURIComponent(id)}`;
  return {
    start(workflow, input, { break_before, ...options } = {}, origin) {
      const body = stringifyWithPayloads({
        workflow: Payload.fromValue(workflow, "The workflow"),
        input,
        break_before,
      });
      const path = `/v1/runs${queryOfOptions(options)}`;
      return http.send({ method: "POST", path, headers: headersOf(origin), body }, asJson(receiptSchema));
    },
    inspect: (id, origin) =>
      http.send({ method: "GET", path: pathOf(id), headers: headersOf(origin) }, asJson(runSchema)),
    resume(id, step, origin) {
      const path = `${pathOf(id)}/resume${queryOf({ step })}`;
      return http.send({ method: "POST", path, headers: headersOf(origin) }, asJson(taskSchema));
    },
  };
}
