import { z } from "zod";
import { agentIdSchema, digest, exactTagSchema, serviceOf } from "./names.js";
import { anyObject } from "./schema-parts.js";

export const capabilitySchema = z.object({
  name: exactTagSchema,
  description: z.string().optional(),
  constraints: z.array(z.string()),
  /** True for every preemptible capability. */
  idempotent: z.boolean(),
  preemptible: z.boolean(),
  timeout_ms: z.union([z.number(), z.literal("auto")]).optional(),
  input_schema: anyObject.optional(),
  output_schema: anyObject.optional(),
});
export type Capability = z.output<typeof capabilitySchema>;

/** What an agent declares about itself. */
export const agentSpecSchema = z.object({
  agent_id: agentIdSchema,
  description: z.string().optional(),
  version: z.string(),
  weight: z.number().min(0),
  tier: z.enum(["primary", "backup"]),
  /** `down`: the sidecar runs, but its agent does not answer. */
  status: z.enum(["active", "draining", "down"]),
  capacity: z.number().int().min(1),
  /** How many calls may wait for a slot. */
  queue_limit: z.number().int().min(0),
  /** How many tasks may wait for the agent's pool. */
  backlog_limit: z.number().int().min(1),
  /** At most `count` starts in each `per_ms`. */
  rate_limit: z.object({ count: z.number().positive(), per_ms: z.number().positive() }).optional(),
  capabilities: z.array(capabilitySchema),
});
export type AgentSpec = z.output<typeof agentSpecSchema>;

export const AGENT_DEFAULTS = {
  version: "v1",
  weight: 100,
  tier: "primary",
  status: "active",
  capacity: 20,
  queue_limit: 1000,
  backlog_limit: 1_000_000,
} as const satisfies Partial<AgentSpec>;

/** A running agent, as the index holds it. */
export const cardSchema = agentSpecSchema.extend({
  v: z.literal(1),
  incarnation: z.string().regex(/^\w{1,32}$/),
  /** On the broker's clock, so that the later of two incarnations is known. */
  started_at: z.number(),
  pool: z.string().regex(/^[\w-]{1,64}$/),
});
export type Card = z.output<typeof cardSchema>;

/** Interchangeable instances share a pool, and so its task queues. The name starts with a hint for operators. */
export function poolOf(spec: AgentSpec): string {
  const service = serviceOf(spec.agent_id);
  const offers = spec.capabilities.map(({ name, constraints }) => JSON.stringify([name, constraints]));
  const hint = `${service}-${spec.version}`.replace(/\W+/g, "-").replace(/^-|-$/g, "").slice(0, 32);
  return `${hint || "pool"}-${digest(service, spec.version, spec.tier, ...offers.sort()).slice(0, 12)}`;
}

/** The pool that only one instance pulls from. */
export const poolOfOne = (agentId: string): string => `one_${digest(agentId).slice(0, 16)}`;

/** The pool with no members, where tasks wait while no agent offers their capability. */
export const waitingPool = (need: string): string => `waiting_${digest(need).slice(0, 16)}`;
export const isWaitingPool = (pool: string): boolean => /^waiting_\w{16}$/.test(pool);
