// The questions that the API and the commands can ask about past work.
import { z } from "zod";
import { durationSchema } from "./duration.js";
import { tagSchema } from "./names.js";
import { COST_DIMENSIONS, HOP_KINDS } from "./reports.js";
import { TASK_STATES } from "./task.js";
import { toTraceId } from "./trace.js";

const isoSchema = z.union([z.iso.datetime({ offset: true }), z.iso.date()]);

/** A time, or a duration before the present, which only the broker's clock knows. */
const momentSchema = z.string().transform((given, context): ((now: number) => number) => {
  // In a URL, an unescaped + arrives as a space.
  const text = given.trim().replace(/ (?=\d\d:\d\d$)/, "+");
  const ago = durationSchema.safeParse(text);
  if (ago.success) return (now) => now - ago.data;
  if (isoSchema.safeParse(text).success) return () => Date.parse(text);
  context.addIssue(`"${given}" is not a time. Write it like 24h, 2027-01-31 (UTC) or 2027-01-31T09:00:00+08:00`);
  return z.NEVER;
});

const countSchema = z.coerce.number().int().min(1);

const filters = {
  tenant: z.string().optional(),
  capability: tagSchema.optional(),
  agent: z.string().optional(),
  since: momentSchema.optional(),
  until: momentSchema.optional(),
};

export const historyQuerySchema = z.strictObject({
  ...filters,
  caller: z.string().optional(),
  trace_id: z.string().transform(toTraceId).optional(),
  kind: z.enum(HOP_KINDS).optional(),
  state: z.enum(TASK_STATES).optional(),
  root: z.stringbool().optional(),
  min_duration: durationSchema.optional(),
  limit: countSchema.max(1000).default(100),
  before: z.string().optional(),
});
export type HistoryQuery = z.output<typeof historyQuerySchema>;

export const costQuerySchema = z.strictObject({
  ...filters,
  trace: z.string().transform(toTraceId).optional(),
  by: z
    .string()
    .default("tenant,capability")
    .transform((list) => [...new Set(list.split(/[\s,，]+/).filter(Boolean))])
    .pipe(z.array(z.enum(COST_DIMENSIONS))),
  limit: countSchema.optional(),
});
export type CostQuery = z.output<typeof costQuerySchema>;
