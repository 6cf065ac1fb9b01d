import { z } from "zod";

/** What nested work inherits from the work above it. */
const lineageSchema = z.object({
  parent_id: z.string().optional(),
  /** The capabilities above this work, from the root down. */
  path: z.array(z.string()).optional(),
  /** The id of the work at the top of the tree. */
  root: z.string().optional(),
  /** The tasks above this work. Cancelling one cancels this. */
  ancestors: z.array(z.string()).optional(),
  /** The budgets that this work spends from, each with the id of the work that set it. */
  budgets: z.array(z.object({ id: z.string(), amount: z.number(), unit: z.string() })).optional(),
});

/** What calls and tasks both say about a piece of work. On the wire, defaults are left out. */
export const workSchema = lineageSchema.extend({
  message_id: z.string().regex(/^[\w-]{1,64}$/),
  trace_id: z.string().length(32),
  /** The span that sent the work, and the span that it belongs to. */
  span_id: z.string().length(16),
  parent_span_id: z.string().optional(),
  /** False if the root chose not to keep this trace's journey. */
  sampled: z.boolean(),
  /** OpenTelemetry's own sampling decision, where a provider or a `traceparent` has made one. */
  recorded: z.boolean().optional(),
  source_agent: z.string(),
  capability: z.string(),
  priority: z.number().int().min(1).max(10),
  tenant: z.string().optional(),
  idempotency_key: z.string().optional(),
});
export type Work = z.output<typeof workSchema>;

/** The envelope as an agent sees it, apart from `payload` and `report_url`. */
export interface Envelope {
  v: 1;
  type: "task_request" | "task_result" | "ping" | "error";
  message_id: string;
  trace_id: string;
  parent_id: string | null;
  source_agent: string;
  target_agent: string;
  capability: string;
  priority: number;
  /** ISO 8601: when this attempt times out. */
  expires_at: string;
  idempotency_key: string;
  attempt: number;
  tenant: string;
  path: string[];
}
