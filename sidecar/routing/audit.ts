import { z } from "zod";
import type { Broker } from "../../broker/connection.js";
import { AUDIT_STREAM } from "../../broker/layout.js";
import { readPages } from "../../broker/stream-reader.js";
import { positiveDurationSchema } from "../../protocol/duration.js";
import { tagSchema } from "../../protocol/names.js";
import { subjects } from "../../protocol/subjects.js";

const factor = z.object({ value: z.number(), score: z.number(), weight: z.number() });
const event = { v: z.literal(1), time: z.string(), sidecar: z.string() };
const request = { caller: z.string(), tenant: z.string(), capability: z.string() };

export const decisionSchema = z.object({
  ...event,
  kind: z.enum(["call", "task"]),
  ...request,
  profile: z.string(),
  chosen: z.string(),
  reason: z.string(),
  /** How many decisions this one stands for. */
  weight: z.number().min(1),
  /** Those that were compared. */
  candidates: z.array(
    z.object({
      agent_id: z.string(),
      version: z.string(),
      capability: z.string(),
      rank: z.string(),
      factors: z.object({
        match: factor,
        load: factor,
        success: factor,
        latency: factor.extend({ value: z.number().nullable() }),
      }),
      score: z.number(),
    }),
  ),
});
export type Decision = z.output<typeof decisionSchema>;

/** `count` includes the denials before it that came too fast to be recorded singly. */
export const denialSchema = z.object({ ...event, ...request, count: z.number() });
export type Denial = z.output<typeof denialSchema>;

const LIMIT_FORM = "must be a whole number from 1 to 10000";
export const auditQuerySchema = z.strictObject({
  limit: z.coerce.number(LIMIT_FORM).int(LIMIT_FORM).min(1, LIMIT_FORM).max(10_000, LIMIT_FORM).default(100),
  since: positiveDurationSchema.optional(),
  capability: tagSchema.optional(),
});
export type AuditQuery = z.output<typeof auditQuerySchema>;

async function* readEvents<T extends { capability: string }>(
  broker: Broker,
  topic: string,
  schema: z.ZodType<T>,
  { since, capability, last = Number.POSITIVE_INFINITY }: Partial<AuditQuery> & { last?: number },
): AsyncGenerator<T> {
  const { state, ts } = await broker.jsm.streams.info(AUDIT_STREAM);
  const from = since === undefined || !ts ? 0 : Date.parse(ts) - since;
  for await (const page of readPages(broker, AUDIT_STREAM, subjects.event(topic), Math.max(0, state.last_seq - last))) {
    for (const message of page) {
      const found = message.time.getTime() >= from ? parseEvent(schema, message.string()) : undefined;
      if (found && (capability === undefined || found.capability === capability)) yield found;
    }
  }
}

/** Any sidecar may publish an event, so one that cannot be read is passed over. */
function parseEvent<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** A random sample, oldest first. Records are drawn by their weight, so busy and quiet callers are both fairly shown. */
export async function sampleDecisions(broker: Broker, query: AuditQuery): Promise<Decision[]> {
  let kept: { decision: Decision; lot: number }[] = [];
  const trim = () => kept.sort((a, b) => a.lot - b.lot).slice(0, query.limit);
  for await (const decision of readEvents(broker, "decision", decisionSchema, query)) {
    kept.push({ decision, lot: -Math.log(Math.random()) / decision.weight });
    if (kept.length > 2 * query.limit) kept = trim();
  }
  return trim()
    .map(({ decision }) => decision)
    .sort((a, b) => a.time.localeCompare(b.time));
}

/** The latest denials, oldest first. */
export async function listDenials(broker: Broker, query: AuditQuery): Promise<Denial[]> {
  const denials: Denial[] = [];
  for await (const denial of readEvents(broker, "denied", denialSchema, query)) {
    if (denials.push(denial) > 2 * query.limit) denials.splice(0, query.limit);
  }
  return denials.slice(-query.limit);
}

/** The decisions of the last few minutes, oldest first. */
export const recentDecisions = (broker: Broker): AsyncGenerator<Decision> =>
  readEvents(broker, "decision", decisionSchema, { since: 300_000, last: 2000 });
