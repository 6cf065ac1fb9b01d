import { z } from "zod";
import { durationSchema, positiveDurationSchema } from "./duration.js";
import { agentIdSchema, tagSchema } from "./names.js";
import { httpUrl, oneOrMany } from "./schema-parts.js";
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

const prioritySchema = scalar.transform((given, context) => {
  const priority = PRIORITY_NAMES.get(String(given).trim().toLowerCase()) ?? Number(given);
  if (Number.isInteger(priority) && priority >= 1 && priority <= HIGHEST_PRIORITY) return priority;
  context.addIssue(`"${given}" is not a priority. Use 1 to 10, low, normal or high`);
  return z.NEVER;
});

const retriesSchema = scalar
  .refine((given) => /^(\d\d?|100)$/.test(String(given)), "must be a whole number from 0 to 100")
  .transform(Number);

const tagsSchema = oneOrMany(z.array(tagSchema).max(32));

const backoffSchema = z.preprocess(
  (given) => (Array.isArray(given) ? given : String(given).split(",")),
  z.array(durationSchema).min(1).max(100),
);

/** A 64-bit integer travels as its digits. An attribute takes the type that it is compared with, so nothing is lost. */
const bigintAsText = (given: unknown): unknown => (typeof given === "bigint" ? String(given) : given);

const attributeSchema = z.union([z.string().max(1024), z.number(), z.boolean()], "must be text, a number or a boolean");
export const attributesSchema = z.record(z.string().max(128), z.preprocess(bigintAsText, attributeSchema));

const unknownOption = (issue: z.core.$ZodRawIssue): string | undefined =>
  issue.code === "unrecognized_keys"
    ? `"${issue.keys.join('", "')}" is not an option. The options are ${Object.keys(workOptionsSchema.shape).join(", ")}`
    : undefined;

/** The options of a call or a task, as every way in spells them. Durations come out as milliseconds. */
export const workOptionsSchema = z
  .strictObject(
    {
      priority: prioritySchema,
      timeout: positiveDurationSchema,
      ttl: positiveDurationSchema,
      delay: durationSchema,
      retries: retriesSchema,
      backoff: backoffSchema,
      idempotency_key: z.preprocess(bigintAsText, scalar).transform(String).pipe(z.string().min(1).max(4096)),
      requires: tagsSchema,
      prefers: tagsSchema,
      attributes: attributesSchema.refine((all) => Object.keys(all).length <= 64, "at most 64 attributes are allowed"),
      target: agentIdSchema,
      profile: z.string().max(128),
      session: z.string().min(1).max(256),
      tenant: z.string().min(1).max(128),
      budget: budgetSchema,
      callback: httpUrl().max(2048),
    },
    { error: unknownOption },
  )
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
