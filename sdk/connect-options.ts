import { z } from "zod";
import { parseInput } from "../protocol/errors.js";
import { manifestSchema } from "../protocol/manifest.js";
import { exactTagSchema } from "../protocol/names.js";
import type { Capabilities, Handler } from "./capability.js";
import { toJsonSchema } from "./json-schema.js";
import { functionSchema, optionsSchema, orMilliseconds } from "./values.js";

export interface ConnectOptions<Inputs = Record<string, unknown>, Outputs = unknown> {
  /** `type:domain:instance`. A bare name takes `group` as its domain, and a unique instance. */
  agentId?: string;
  group?: string;
  /** For people and for tools that list agents. */
  description?: string;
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
  /** The path of the certificate that the broker's own is signed with. Default: NATS_CA. */
  natsCa?: string;
  logLevel?: "trace" | "debug" | "info" | "warn" | "error" | "fatal" | "silent";
}

/** Checks a value as a manifest's field is checked, but keeps it as it was written, and reports it under our name. */
const checkedBy = (schema: z.ZodType) =>
  z.unknown().superRefine((given, context) => {
    for (const issue of schema.safeParse(given).error?.issues ?? []) context.addIssue({ ...issue });
  });

const field = manifestSchema.out.shape;
const offer = field.capabilities.unwrap().element.out.out.shape;
const zodSchema = z.custom<z.ZodType>((given) => Object(given)._zod !== undefined, "must be a schema of zod 4");

const definitionSchema = z.preprocess(
  (given) => (typeof given === "function" ? { handler: given } : given),
  optionsSchema({
    handler: functionSchema<Handler>(),
    input: zodSchema,
    output: zodSchema,
    description: checkedBy(offer.description),
    constraints: checkedBy(offer.constraints),
    idempotent: z.boolean(),
    preemptible: z.boolean(),
    timeout: orMilliseconds(checkedBy(offer.timeout)),
  }).extend({ handler: functionSchema<Handler>() }),
);
export type Definition = z.output<typeof definitionSchema>;

const connectSchema = optionsSchema({
  agentId: checkedBy(field.agent_id),
  group: checkedBy(field.group),
  description: checkedBy(field.description),
  version: checkedBy(field.version),
  weight: checkedBy(field.weight),
  tier: checkedBy(field.tier),
  capacity: checkedBy(field.capacity),
  queueLimit: checkedBy(field.queue_limit),
  backlogLimit: checkedBy(field.backlog_limit),
  rateLimit: checkedBy(field.rate_limit),
  capabilities: z.record(z.string(), definitionSchema),
  dir: z.string(),
  natsUrl: z.string(),
  natsCreds: z.string(),
  natsCa: z.string(),
  logLevel: z.enum(["trace", "debug", "info", "warn", "error", "fatal", "silent"]),
});

/** Sorts the options into what concerns the sidecar, what the agent declares, and its handlers by normalised tag. */
export function readConnectOptions(given: unknown) {
  const { dir, natsUrl, natsCreds, natsCa, logLevel, ...agent } = parseInput(connectSchema, given, "The options");
  const { agentId, queueLimit, backlogLimit, rateLimit, capabilities = {}, ...sameNames } = agent;
  const definitions = Object.entries(capabilities).map(
    ([name, definition]) => [parseInput(exactTagSchema, name, `The capability "${name}"`), definition] as const,
  );
  return {
    sidecar: { location: { dir, natsUrl, natsCreds, natsCa }, logLevel },
    /** In a manifest's spelling. */
    declared: {
      ...sameNames,
      agent_id: agentId,
      queue_limit: queueLimit,
      backlog_limit: backlogLimit,
      rate_limit: rateLimit,
      capabilities: definitions.map(([name, definition]) => offerOf(name, definition)),
    },
    definitions: new Map(definitions),
  };
}
export type Declared = ReturnType<typeof readConnectOptions>["declared"];

function offerOf(name: string, { handler: _handler, input, output, ...rest }: Definition) {
  return {
    name,
    ...rest,
    input_schema: input && toJsonSchema(input, "input"),
    output_schema: output && toJsonSchema(output, "output"),
  };
}
