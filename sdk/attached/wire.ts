import { createParser, type EventSourceMessage } from "eventsource-parser";
import { z } from "zod";
import { errorInfoSchema } from "../../protocol/errors.js";
import type { WorkOptions } from "../../protocol/options.js";
import { Payload } from "../../protocol/payload.js";
import { TASK_STATES } from "../../protocol/task.js";
import { formatTraceparent } from "../../protocol/trace.js";
import { usageSchema } from "../../protocol/usage.js";
import type { Origin, TaskView } from "../../sidecar/requests.js";
import type { Outcome } from "../backend.js";
import type { Response } from "./http-client.js";

export const payloadSchema = z.unknown().transform((value) => Payload.fromParsed(value));

export const receiptSchema = z.object({
  id: z.string(),
  state: z.enum(TASK_STATES),
  trace_id: z.string(),
  duplicate: z.boolean(),
});

/** Loose, so that a newer sidecar's fields come through. */
export const taskSchema: z.ZodType<TaskView> = z.looseObject({
  id: z.string(),
  state: z.enum(TASK_STATES),
  capability: z.string(),
  priority: z.number(),
  tenant: z.string(),
  trace_id: z.string(),
  source_agent: z.string(),
  idempotency_key: z.string(),
  attempt: z.number(),
  created_at: z.string(),
  updated_at: z.string(),
  result: payloadSchema.optional(),
  input: payloadSchema.optional(),
  error: errorInfoSchema.optional(),
  usage: usageSchema.optional(),
  questions: z
    .array(z.object({ id: z.string(), question: payloadSchema, answer: payloadSchema.optional() }))
    .optional(),
});

export const outcomesSchema = z.object({
  outcomes: z.array(
    z.union([
      z.object({ agent: z.string(), error: errorInfoSchema }),
      z.object({ agent: z.string(), result: payloadSchema }),
    ]),
  ),
});

type Parameter = string | number | boolean | string[] | undefined;

export function queryOf(parameters: Record<string, Parameter>): string {
  const query = new URLSearchParams();
  for (const [name, given] of Object.entries(parameters)) {
    for (const value of [given ?? []].flat()) query.append(name, String(value));
  }
  return query.size > 0 ? `?${query}` : "";
}

export const inMs = (ms: number | undefined): string | undefined => (ms === undefined ? undefined : `${ms}ms`);

export function queryOfOptions(options: WorkOptions | undefined): string {
  if (!options) return "";
  const { timeout, ttl, delay, backoff, attributes, budget, ...asTheyAre } = options;
  return queryOf({
    ...asTheyAre,
    timeout: inMs(timeout),
    ttl: inMs(ttl),
    delay: inMs(delay),
    backoff: backoff?.map(inMs).join(","),
    attributes: attributes && JSON.stringify(attributes),
    budget: budget && `${budget.amount.toFixed(9)}${budget.unit}`,
  });
}

export function headersOf({ parent, trace }: Origin = {}): Record<string, string | undefined> {
  return {
    "reach-parent": parent?.messageId,
    traceparent: trace?.spanId && formatTraceparent(trace.traceId, trace.spanId, trace.sampled ?? true),
    "x-trace-id": trace?.traceId,
  };
}

export async function asOutcome({ headers, body }: Response): Promise<Outcome> {
  const type = String(headers["content-type"] ?? "application/json");
  if (type.startsWith("application/json")) return { result: Payload.fromLine((await body.text()) || "null") };
  return { result: Payload.fromBytes(await body.bytes(), type) };
}

export async function* serverEvents({ body }: Response): AsyncGenerator<EventSourceMessage> {
  const events: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (event) => events.push(event) });
  const decoder = new TextDecoder();
  for await (const bytes of body) {
    parser.feed(decoder.decode(bytes, { stream: true }));
    yield* events.splice(0);
  }
}

export const attemptOf = (data: string): number => z.object({ attempt: z.number() }).parse(JSON.parse(data)).attempt;
