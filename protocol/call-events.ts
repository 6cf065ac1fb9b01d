// A call stores nothing, so its two ends describe it in the trace stream. Each event replaces its writer's earlier ones.
import { z } from "zod";
import { workSchema } from "./envelope.js";
import { errorInfoSchema } from "./errors.js";
import { TIMEOUT_LAYERS } from "./task.js";
import { usageSchema } from "./usage.js";

const span = { started_at: z.number(), ended_at: z.number().optional(), error: errorInfoSchema.optional() };
const common = { v: z.literal(1), work: workSchema, expires_at: z.number().optional(), ...span };

const deliverySchema = z.object({
  agent: z.string(),
  attempt: z.number(),
  reason: z.string(),
  timeout: z.object({ ms: z.number(), layer: z.enum(TIMEOUT_LAYERS) }),
  ...span,
});
export type CallDelivery = z.output<typeof deliverySchema>;

export const callEventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("sent"), ...common, deliveries: z.array(deliverySchema), usage: usageSchema.optional() }),
  z.object({ type: z.literal("ran"), ...common, agent: z.string(), attempt: z.number(), span_id: z.string() }),
]);
export type CallEvent = z.output<typeof callEventSchema>;
export type SentEvent = Extract<CallEvent, { type: "sent" }>;
export type RanEvent = Extract<CallEvent, { type: "ran" }>;
