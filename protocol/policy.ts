import { z } from "zod";
import { roleOf, tagSchema } from "./names.js";
import { DEFAULT_TENANT } from "./options.js";
import { fitsAny } from "./pattern.js";
import { listOf } from "./schema-parts.js";

const idPattern = z
  .string({ error: "must be an agent id or a pattern, such as writer:content:*" })
  .trim()
  .max(200)
  .refine(
    (pattern) => (pattern.includes("*") ? pattern.split(":").length <= 3 : pattern.split(":").length === 3),
    "matches no agent. Write type:domain:instance, with * for any part, such as writer:content:*",
  );

const tenantPattern = z.union([z.string(), z.int()]).transform(String).pipe(z.string().min(1).max(128));

const ruleSchema = (defaultTenant: string) =>
  z.strictObject({
    callers: listOf(idPattern),
    capabilities: listOf(tagSchema).default(["*"]),
    tenants: listOf(tenantPattern).default([defaultTenant]),
  });

export const policySchema = z.strictObject({
  v: z.literal(1).default(1),
  /** What happens to a call under the default tenant that no rule names. Other tenants always need a rule. */
  default: z.enum(["allow", "deny"]).default("deny"),
  allow: z.array(ruleSchema(DEFAULT_TENANT)).max(1000).default([]),
  deny: z.array(ruleSchema("*")).max(1000).default([]),
  /** A capability that any of these names may be offered only by the agents that they list. */
  offer: z
    .array(z.strictObject({ capabilities: listOf(tagSchema), agents: listOf(idPattern) }))
    .max(1000)
    .default([]),
});
export type Policy = z.output<typeof policySchema>;

export function isOperator(caller: string): boolean {
  const role = roleOf(caller);
  return role === "operator" || role === "gateway" || role === "registry";
}

const namesAny = (patterns: string[], names: readonly string[]) => names.some((name) => fitsAny(patterns, name));

/** `names` are a capability's tag and its aliases, so that no rule can be dodged by using another name. */
export function mayCall(policy: Policy, caller: string, names: readonly string[], tenant: string): boolean {
  if (isOperator(caller)) return true;
  const applies = (rule: Policy["allow"][number]) =>
    fitsAny(rule.callers, caller) && fitsAny(rule.tenants, tenant) && namesAny(rule.capabilities, names);
  if (policy.deny.some(applies)) return false;
  return (policy.default === "allow" && tenant === DEFAULT_TENANT) || policy.allow.some(applies);
}

export function mayOffer(policy: Policy, agentId: string, names: readonly string[]): boolean {
  const rules = policy.offer.filter((rule) => namesAny(rule.capabilities, names));
  return rules.length === 0 || rules.some((rule) => fitsAny(rule.agents, agentId));
}
