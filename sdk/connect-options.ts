import { z } from "zod";
import { AGENT_DEFAULTS, type AgentSpec, agentSpecSchema, type Capability } from "../protocol/card.js";
import { positiveDurationSchema } from "../protocol/duration.js";
import { parseInput, ReachError } from "../protocol/errors.js";
import { agentIdSchema, exactTagSchema, isIdPart } from "../protocol/names.js";
import type { Capabilities, Handler } from "./capability.js";
import { toJsonSchema } from "./json-schema.js";
import { functionSchema, optionsSchema, orMilliseconds } from "./values.js";

export interface ConnectOptions<Inputs = Record<string, unknown>, Outputs = unknown> {
  /** `type:domain:instance`. A bare name takes `group` as its domain, and a unique instance. */
  agentId?: string;
  group?: string;
  /** Default v1. */
  version?: string;
  /** This version's share, relative to the other versions of this type and domain. 0 takes no work. Default 100. */
  weight?: number;
  /** A backup takes work only while no primary can. */
  tier?: "primary" | "backup";
  /** How much work may be in progress at once. Default 20. */
  capacity?: number;
  /** How many calls may wait for a slot. Default 1,000. */
  queueLimit?: number;
  /** How many tasks may wait for this agent and its replicas. Default 1,000,000. */
  backlogLimit?: number;
  /** How often work may start, such as `10/s` or `100/5m`. */
  rateLimit?: string;
  capabilities?: Capabilities<Inputs, Outputs>;
  /** The mesh folder. Default: REACH_DIR, else `.agent-reach`. */
  dir?: string;
  /** A remote mesh. Default: NATS_URL. */
  natsUrl?: string;
  /** The path of a credentials file. Default: NATS_CREDS. */
  natsCreds?: string;
  /** The secret that signs result callbacks, and the hosts that they may go to. */
  callbacks?: { secret: string; hosts: string[] };
  logLevel?: "trace" | "debug" | "info" | "warn" | "error" | "fatal" | "silent";
}

const zodSchema = z.custom<z.ZodType>((given) => Object(given)._zod !== undefined, "must be a schema of zod 4");

const definitionSchema = z.preprocess(
  (given) => (typeof given === "function" ? { handler: given } : given),
  optionsSchema({
    handler: functionSchema<Handler>(),
    input: zodSchema,
    output: zodSchema,
    description: z.string(),
    constraints: z.preprocess((given) => (typeof given === "string" ? [given] : given), z.array(z.string())),
    idempotent: z.boolean(),
    preemptible: z.boolean(),
    timeout: z.unknown().transform((given, context) => {
      if (given === "auto") return given;
      const parsed = orMilliseconds(positiveDurationSchema).safeParse(given);
      for (const { message } of parsed.error?.issues ?? []) context.addIssue(message);
      return parsed.data;
    }),
  })
    .extend({ handler: functionSchema<Handler>() })
    .refine((given) => !(given.preemptible && given.idempotent === false), "preemptible work must be idempotent"),
);
export type Definition = z.output<typeof definitionSchema>;

const rateLimitSchema = z.string().transform((text, context) => {
  const [, count, times, unit] = /^(\d+)\s*\/\s*([\d.]*)\s*([a-z]+)$/.exec(text.trim()) ?? [];
  const per = positiveDurationSchema.safeParse(`${times || 1}${unit}`).data;
  if (per && Number(count) > 0) return { count: Number(count), per_ms: per };
  context.addIssue(`"${text}" is not a rate. Write it like 10/s or 100/5m`);
  return z.NEVER;
});

const spec = agentSpecSchema.shape;

const connectSchema = optionsSchema({
  agentId: z.string(),
  group: z.string().refine(isIdPart, "must be 1 to 64 letters, digits or _ . @ -"),
  version: spec.version,
  weight: spec.weight,
  tier: spec.tier,
  capacity: spec.capacity,
  queueLimit: spec.queue_limit,
  backlogLimit: spec.backlog_limit,
  rateLimit: rateLimitSchema,
  capabilities: z.record(z.string(), definitionSchema),
  dir: z.string(),
  natsUrl: z.string(),
  natsCreds: z.string(),
  callbacks: z.strictObject({ secret: z.string(), hosts: z.array(z.string()) }),
  logLevel: z.enum(["trace", "debug", "info", "warn", "error", "fatal", "silent"]),
});
export type Settings = z.output<typeof connectSchema>;

export const readConnectOptions = (given: unknown): Settings => parseInput(connectSchema, given, "The options");

/** The capabilities by their normalised tags. */
export function definitionsOf({ capabilities = {} }: Settings): Map<string, Definition> {
  const definitions = new Map<string, Definition>();
  for (const [name, definition] of Object.entries(capabilities)) {
    const tag = parseInput(exactTagSchema, name, `The capability "${name}"`);
    if (definitions.has(tag)) {
      throw new ReachError("INVALID_INPUT", `The capability "${tag}" is defined twice, since tags ignore case.`);
    }
    definitions.set(tag, definition);
  }
  return definitions;
}

export function specOf(settings: Settings, definitions: Map<string, Definition>): AgentSpec {
  return {
    agent_id: fullId(settings),
    version: settings.version ?? AGENT_DEFAULTS.version,
    weight: settings.weight ?? AGENT_DEFAULTS.weight,
    tier: settings.tier ?? AGENT_DEFAULTS.tier,
    status: AGENT_DEFAULTS.status,
    capacity: settings.capacity ?? AGENT_DEFAULTS.capacity,
    queue_limit: settings.queueLimit ?? AGENT_DEFAULTS.queue_limit,
    backlog_limit: settings.backlogLimit ?? AGENT_DEFAULTS.backlog_limit,
    rate_limit: settings.rateLimit,
    capabilities: [...definitions].map(([name, definition]) => offerOf(name, definition)),
  };
}

function fullId({ agentId = "agent", group = "default" }: Settings): string {
  const parts = agentId.split(":");
  if (parts.length <= 2 && parts.every(isIdPart)) return `${parts[0]}:${parts[1] ?? group}:*`;
  return parseInput(agentIdSchema, agentId, `The agentId "${agentId}"`);
}

function offerOf(name: string, definition: Definition): Capability {
  const { description, constraints = [], idempotent = false, preemptible = false, timeout, input, output } = definition;
  return {
    name,
    description,
    constraints,
    idempotent: idempotent || preemptible,
    preemptible,
    timeout_ms: timeout,
    input_schema: input && toJsonSchema(input, "input"),
    output_schema: output && toJsonSchema(output, "output"),
  };
}
