import { z } from "zod";
import { durationSchema, positiveDurationSchema } from "./duration.js";
import { agentIdSchema, tagSchema } from "./names.js";
import { budgetSchema } from "./usage.js";

export const DEFAULT_PRIORITY = 5;
export const HIGHEST_PRIORITY = 10;
export const DEFAULT_TENANT = "default";
export const DEFAULT_TTL = 24 * 3_600_000;

const PRIORITY_NAMES = new Map([
  ["low", 2],
  ["normal", DEFAULT_PRIORITY],
  ["high", 8],
]);

const scalar = z.union([z.string(), z.number()]);

export const prioritySchema = scalar.transform((given, context) => {
  const priority = PRIORITY_NAMES.get(String(given).trim().toLowerCase()) ?? Number(given);
  if (Number.isInteger(priority) && priority >= 1 && priority <= HIGHEST_PRIORITY) return priority;
  context.addIssue(`"${given}" is not a priority. Use 1 to 10, low, normal or high`);
  return z.NEVER;
});

const retriesSchema = scalar
  .refine((given) => /^(\d\d?|100)$/.test(String(given)), "must be a whole number from 0 to 100")
  .transform(Number);

const tagsSchema = z.preprocess((given) => (typeof given === "string" ? [given] : given), z.array(tagSchema).max(32));

const backoffSchema = z.preprocess(
  (given) => (Array.isArray(given) ? given : String(given).split(",")),
  z.array(durationSchema).min(1).max(100),
);

const attributeSchema = z.union([z.string().max(1024), z.number(), z.boolean()]);
export const attributesSchema = z.record(z.string().max(128), attributeSchema);

/** The options of a call or a task, as every way in spells them. Durations come out as milliseconds. */
export const workOptionsSchema = z
  .strictObject({
    priority: prioritySchema,
    timeout: positiveDurationSchema,
    ttl: positiveDurationSchema,
    delay: durationSchema,
    retries: retriesSchema,
    backoff: backoffSchema,
    idempotency_key: scalar.transform(String).pipe(z.string().min(1).max(4096)),
    requires: tagsSchema,
    prefers: tagsSchema,
    attributes: attributesSchema.refine((all) => Object.keys(all).length <= 64, "at most 64 attributes are allowed"),
    target: agentIdSchema,
    profile: z.string().max(128),
    session: z.string().min(1).max(256),
    tenant: z.string().min(1).max(128),
    budget: budgetSchema,
    callback: z.url({ protocol: /^https?$/, error: "must be an http or https URL" }).max(2048),
  })
  .partial();
export type WorkOptions = z.output<typeof workOptionsSchema>;

/** What another mesh needs to choose among its own agents. */
export const onwardRoutingSchema = z
  .object({ requires: z.array(z.string()), attributes: attributesSchema, session: z.string() })
  .partial();
export type OnwardRouting = z.output<typeof onwardRoutingSchema>;

/** The options that decide where work goes. */
export type RoutingOptions = Pick<
  WorkOptions,
  "requires" | "prefers" | "attributes" | "target" | "profile" | "session"
>;
