import { z } from "zod";
import { AGENT_DEFAULTS, type AgentSpec, type Capability } from "./card.js";
import { durationSchema, positiveDurationSchema } from "./duration.js";
import { parseInput } from "./errors.js";
import { exactTagSchema, isIdPart, MESH_ROLES, normalizeTag } from "./names.js";
import { anyObject, fields, httpUrl, oneOrMany } from "./schema-parts.js";

// Templates and hand-written files quote numbers, and YAML 1.1 taught people to write yes and no.
const numeric = (schema: z.ZodNumber) =>
  z.preprocess((given) => (typeof given === "string" && /^\s*\d+(\.\d+)?\s*$/.test(given) ? +given : given), schema);
const flag = z.union([z.boolean(), z.stringbool()], "must be true or false");
const oneOf = <const Words extends readonly [string, ...string[]]>(...words: Words) =>
  z.string().trim().toLowerCase().pipe(z.enum(words));

const text = z.string().trim();
const urlSchema = httpUrl("must be an http or https URL, such as http://127.0.0.1:7001/receive");

const timeoutSchema = z.union([z.string(), z.number()]).transform((given, context): number | "auto" => {
  if (String(given).trim().toLowerCase() === "auto") return "auto";
  const parsed = positiveDurationSchema.safeParse(given);
  for (const issue of parsed.error?.issues ?? []) context.addIssue(issue.message);
  return parsed.data ?? z.NEVER;
});

const rateSchema = z.coerce.string().transform((given, context) => {
  const [, count, length, unit] = /^\s*(\d+(?:\.\d+)?)\s*\/\s*([\d.]*)\s*([a-z]+)\s*$/i.exec(given) ?? [];
  const per = durationSchema.safeParse(`${length || 1}${unit === "min" ? "m" : unit}`).data;
  if (Number(count) > 0 && per) return { count: Number(count), per_ms: per };
  context.addIssue(`"${given}" is not a rate. Write it like 10/s, 600/m or 5/10s`);
  return z.NEVER;
});

const deliveryShape = { endpoint: urlSchema.optional(), body: oneOf("envelope", "payload").optional() };

const offerShape = {
  description: text.max(4000).optional(),
  constraints: oneOrMany(z.array(text.min(1)))
    .meta({ written: { type: "string" } })
    .default([]),
  idempotent: flag.optional(),
  preemptible: flag.default(false),
  timeout: timeoutSchema.optional(),
  input_schema: anyObject.optional(),
  output_schema: anyObject.optional(),
  ...deliveryShape,
};

/** To YAML, a list that is typed with Chinese commas is one long item. */
const offeredNameSchema = z
  .string()
  .refine((name) => !/[，、]/.test(name), "holds a full-width comma. Separate capabilities with , instead")
  .pipe(exactTagSchema);

const capabilityEntrySchema = z
  .preprocess(
    (given) => (typeof given === "object" ? given : { name: given }),
    fields({ name: offeredNameSchema, ...offerShape }),
  )
  .meta({ written: { type: "string" } });
export type Offer = z.output<typeof capabilityEntrySchema>;

const skillSchema = fields({ domain: exactTagSchema, action: exactTagSchema, ...offerShape })
  .transform(({ domain, action, ...rest }): Offer => ({ name: normalizeTag(`${domain}.${action}`), ...rest }))
  .refine(({ name }) => exactTagSchema.safeParse(name).success, "domain and action are too long together");

const ID_RULE = "1 to 64 letters, digits or _ . @ -";

const declaredIdSchema = text.refine((id) => {
  const parts = id.split(":");
  return parts.length <= 3 && parts.every((part, at) => isIdPart(part) || (at === 2 && part === "*"));
}, `must be a name or type:domain:instance, each part ${ID_RULE}, such as writer:content:prod-01`);

const OWN_HEADERS =
  /^(?:content-length|transfer-encoding|connection|keep-alive|upgrade|expect|idempotency-key|traceparent|x-trace-id|reach-.*)$/i;

const headersSchema = z
  .record(z.string(), z.string().regex(/^[\t -~]*$/, "a header's value must be ASCII text on one line"))
  .superRefine((headers, context) => {
    for (const name of Object.keys(headers)) {
      const refuse = (message: string) => context.addIssue({ code: "custom", path: [name], message });
      if (OWN_HEADERS.test(name)) refuse("is set by the sidecar. Remove it");
      else if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) refuse("is not a header's name. Use letters, digits and -");
    }
  });

/** Names or patterns, as a list or with commas between. */
export const namesSchema = z.preprocess(
  (given) => [given].flat().flatMap((item) => (typeof item === "string" ? item.split(",") : item)),
  z.array(text.min(1, "needs a name")).min(1, "needs a name").max(1000),
);

/** For an agent that speaks A2A or MCP, and so says itself what it offers. */
const adaptedShape = {
  a2a: urlSchema.optional(),
  mcp: text.min(1, "must be a command or a URL").optional(),
  allow: namesSchema.optional(),
  prefix: exactTagSchema.optional(),
  env: z.record(z.string().regex(/^\w+$/, "is not a variable's name"), z.string()).optional(),
};

/** What an agent declares, in a file or in code. Defaults are applied by `specOf`, so that two can be merged. */
export const manifestSchema = fields({
  $schema: z.string().optional(),
  agent_id: declaredIdSchema,
  group: text.refine(isIdPart, `must be ${ID_RULE}`).optional(),
  description: text.max(4000).optional(),
  version: text.min(1).max(64).optional(),
  weight: numeric(z.number().min(0).max(1e9)).optional(),
  tier: oneOf("primary", "backup").optional(),
  status: oneOf("active", "draining").optional(),
  capacity: numeric(z.number().int().min(1).max(100_000)).optional(),
  queue_limit: numeric(z.number().int().min(0)).optional(),
  backlog_limit: numeric(z.number().int().min(1)).optional(),
  rate_limit: rateSchema.optional(),
  load_metric: oneOf("concurrent_requests").optional(),
  capabilities: z.array(capabilityEntrySchema).optional(),
  skills: z.array(skillSchema).optional(),
  ...deliveryShape,
  headers: headersSchema.optional(),
  health_url: urlSchema.optional(),
  control: flag.optional(),
  ...adaptedShape,
}).superRefine((manifest, context) => {
  const refuse = (path: PropertyKey[], message: string) => context.addIssue({ code: "custom", path, message });
  const [type, domain = manifest.group] = manifest.agent_id.split(":");
  if (domain === "mesh" && MESH_ROLES.some((role) => role === type)) {
    refuse(["agent_id"], `${type}:mesh is kept for the mesh's own members. Choose another type or domain`);
  }
  if (manifest.a2a && manifest.mcp) refuse(["mcp"], "a sidecar has one agent. Remove a2a or mcp");
  const seen = new Set<string>();
  for (const { offer, path } of offersOf(manifest)) {
    if (seen.has(offer.name)) refuse(path, `"${offer.name}" is offered twice. Remove one, or rename it`);
    seen.add(offer.name);
    if (offer.preemptible && offer.idempotent === false) {
      refuse([...path, "idempotent"], "preemptible work is run again, so it must be idempotent. Remove one of the two");
    }
  }
});
export type Manifest = z.output<typeof manifestSchema>;

/** Capabilities and skills alike, each with its place in the manifest. */
export function offersOf(manifest: {
  capabilities?: Offer[];
  skills?: Offer[];
}): { offer: Offer; path: PropertyKey[] }[] {
  return (["capabilities", "skills"] as const).flatMap((list) =>
    (manifest[list] ?? []).map((offer, index) => ({ offer, path: [list, index] })),
  );
}

/** An id with no instance comes out ending in `:*`, which the sidecar fills in. */
export function specOf(manifest: Manifest): AgentSpec {
  const [type, domain = manifest.group ?? "default", instance = "*"] = manifest.agent_id.split(":");
  return {
    agent_id: `${type}:${domain}:${instance}`,
    description: manifest.description,
    version: manifest.version ?? AGENT_DEFAULTS.version,
    weight: manifest.weight ?? AGENT_DEFAULTS.weight,
    tier: manifest.tier ?? AGENT_DEFAULTS.tier,
    status: manifest.status ?? AGENT_DEFAULTS.status,
    capacity: manifest.capacity ?? AGENT_DEFAULTS.capacity,
    queue_limit: manifest.queue_limit ?? AGENT_DEFAULTS.queue_limit,
    backlog_limit: manifest.backlog_limit ?? AGENT_DEFAULTS.backlog_limit,
    rate_limit: manifest.rate_limit,
    capabilities: offersOf(manifest).map(({ offer }) => toCapability(offer)),
  };
}

function toCapability({ endpoint: _endpoint, body: _body, timeout, idempotent, ...rest }: Offer): Capability {
  return { ...rest, idempotent: idempotent ?? rest.preemptible, timeout_ms: timeout };
}

/** Checks fields that are spelled as in a manifest, and turns them into a spec. `what` names them in the error. */
export const toAgentSpec = (declared: unknown, what = "The agent"): AgentSpec =>
  specOf(parseInput(manifestSchema, declared, what));
