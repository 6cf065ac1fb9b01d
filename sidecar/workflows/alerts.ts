import { z } from "zod";
import { errorInfoSchema } from "../../protocol/errors.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import { subjects } from "../../protocol/subjects.js";
import { formatTraceparent } from "../../protocol/trace.js";
import type { Stop } from "../../protocol/workflow/log.js";
import { sendWebhook } from "../webhooks.js";
import type { Run } from "./run-log.js";
import type { RunParts } from "./runs.js";

const MAX_STEPS_NAMED = 100;

const alertSchema = z.object({
  v: z.literal(1),
  kind: z.literal("alert"),
  url: z.string().optional(),
  traceparent: z.string(),
  tries: z.number().optional(),
  data: z.object({
    id: z.string(),
    attempt: z.number(),
    workflow: z.string(),
    tenant: z.string(),
    trace_id: z.string(),
    step: z.string().optional(),
    error: errorInfoSchema,
    compensated: z.array(z.string()),
    compensation_failed: z.array(z.string()),
  }),
});

/** The chore that is committed with a run's failure. */
export function alertFor({ id, state, record }: Run, { step, error }: Stop): z.output<typeof alertSchema> {
  const { trace_id, span_id, sampled, recorded = sampled, tenant = DEFAULT_TENANT } = record.task.work;
  const { name: workflow, definition } = state.workflow;
  const stepsWith = (status: string) =>
    [...state.steps.values()]
      .flatMap((one) => (one.units.some((unit) => unit.status === status) ? one.step.name : []))
      .slice(0, MAX_STEPS_NAMED);
  const undone = { compensated: stepsWith("undone"), compensation_failed: stepsWith("undo_failed") };
  const data = { id, attempt: state.head.round, workflow, tenant, trace_id, step, error, ...undone };
  return {
    v: 1,
    kind: "alert",
    url: definition.alert,
    traceparent: formatTraceparent(trace_id, span_id, recorded),
    data,
  };
}

export async function raiseAlert({ context, chores }: RunParts, chore: unknown): Promise<void> {
  const alert = alertSchema.parse(chore);
  const { data, url, traceparent, tries } = alert;
  const time = new Date(context.clock.now()).toISOString();
  if (tries === undefined) {
    context.log.error(data, "A run failed");
    context.broker.publish(subjects.event("run_failed"), JSON.stringify({ v: 1, time, ...data }));
  }
  if (url === undefined) return;
  const body = JSON.stringify({ type: "run.failed", timestamp: time, data });
  await sendWebhook(context, chores, { id: `${data.id}-alert-${data.attempt}`, url, body, traceparent }, alert);
}
