import { z } from "zod";
import { usageSchema } from "./usage.js";

const chargeSchema = z.object({
  tenant: z.string(),
  capability: z.string(),
  usage: usageSchema.optional(),
  attempts: z.number().optional(),
  run_ms: z.number().optional(),
});
export type Charge = z.output<typeof chargeSchema>;

/** One message of the usage stream: a charge for one attempt, or the summed time of many. */
export const ledgerEntrySchema = z.object({
  v: z.literal(1),
  agent: z.string(),
  work: z.object({ trace_id: z.string(), message_id: z.string(), attempt: z.number() }).optional(),
  charges: z.array(chargeSchema),
});
export type LedgerEntry = z.output<typeof ledgerEntrySchema>;
