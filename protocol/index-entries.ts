// What the index bucket holds. A key is `<kind>.<name>`, and its value is readable JSON.

import { z } from "zod";
import { type Card, cardSchema } from "./card.js";
import { hexEncode } from "./escape.js";
import { parseJson } from "./json.js";
import { exactTagSchema, tagSchema } from "./names.js";
import { type Policy, policySchema } from "./policy.js";
import { anyObject } from "./schema-parts.js";

const record = <Shape extends z.ZodRawShape>(shape: Shape) => z.object({ v: z.literal(1), ...shape });

/** `separator` is the character of a name that becomes a dot in the key. */
const kind = <T>(schema: z.ZodType<T>, nameOf: (value: T) => string, separator = ".") => ({
  schema,
  nameOf,
  separator,
});

const KINDS = {
  agent: kind(cardSchema, (card) => card.agent_id, ":"),
  /** The last card of an agent that is gone. */
  archive: kind(
    record({ card: cardSchema, last_seen: z.string(), reason: z.enum(["left", "silent", "restored"]) }),
    ({ card }) => card.agent_id,
    ":",
  ),
  /** A tag that some agent has offered. */
  known: kind(record({ name: exactTagSchema }), ({ name }) => name),
  capability: kind(
    record({
      name: exactTagSchema,
      description: z.string().optional(),
      aliases: z.array(exactTagSchema),
      input_schema: anyObject.optional(),
      output_schema: anyObject.optional(),
    }),
    ({ name }) => name,
  ),
  intent: kind(record({ name: exactTagSchema, tags: z.array(tagSchema).min(1) }), ({ name }) => name),
  dictionary: kind(record({ strict: z.boolean() }), () => "mode"),
  policy: kind(policySchema, () => "access"),
  weight: kind(
    record({ service: z.string(), version: z.string(), weight: z.number().min(0) }),
    ({ service, version }) => `${service}:${version}`,
    ":",
  ),
  /** `target` is an agent id, or a `type:domain` for all of its instances. A drill's drain has an end. */
  drain: kind(record({ target: z.string(), until: z.number().optional() }), ({ target }) => target, ":"),
  pin: kind(record({ capability: exactTagSchema, target: z.string(), strict: z.boolean() }), (pin) => pin.capability),
  timeout: kind(
    record({ pool: z.string(), capability: z.string(), ms: z.number(), may_lower: z.boolean() }),
    ({ pool, capability }) => `${pool}.${capability}`,
  ),
  workflow: kind(z.looseObject({ v: z.literal(1), name: z.string().min(1) }), ({ name }) => name),
  schedule: kind(
    record({
      name: z.string(),
      saved_at: z.number(),
      saved_by: z.string(),
      definition: anyObject,
    }),
    ({ name }) => name,
  ),
};

export type Kind = keyof typeof KINDS;
export type ValueOf<K extends Kind> = z.output<(typeof KINDS)[K]["schema"]>;
export type Entry<K extends Kind = Kind> = { [Each in K]: { kind: Each; name: string; value: ValueOf<Each> } }[K];

export const ALL_KINDS = Object.keys(KINDS) as Kind[];

const definitionOf = <K extends Kind>(name: K) => KINDS[name] as unknown as ReturnType<typeof kind<ValueOf<K>>>;

export const schemaOf = <K extends Kind>(name: K): z.ZodType<ValueOf<K>> => definitionOf(name).schema;

export function entryOf<K extends Kind>(kind: K, value: ValueOf<K>): Entry {
  return { kind, name: definitionOf(kind).nameOf(value), value } as Entry;
}

/** Keys allow only ASCII letters, digits and a few signs. Every other byte is written `=XX`. */
export const escapeKey = (text: string): string => text.replace(/[^\w-]+/g, (run) => hexEncode(run, "="));

export function keyOf(kind: Kind, name: string): string {
  const parts = name.split(KINDS[kind].separator);
  return `${kind}.${parts.includes("") ? escapeKey(name) : parts.map(escapeKey).join(".")}`;
}

const DENY_ALL: Policy = { v: 1, default: "deny", allow: [], deny: [], offer: [] };

/** Undefined for a deletion or a value that cannot be read. A policy that cannot be read denies everything. */
export function parseEntry(key: string, text: string): Entry | undefined {
  const kind = ALL_KINDS.find((each) => key.startsWith(`${each}.`));
  if (!kind || text === "") return undefined;
  try {
    // Only these hold users' values, whose 64-bit integers must survive.
    const value: unknown = kind === "workflow" || kind === "schedule" ? parseJson(text) : JSON.parse(text);
    const entry = entryOf(kind, schemaOf(kind).parse(value));
    return keyOf(kind, entry.name) === key ? entry : undefined;
  } catch {
    return key === keyOf("policy", "access") ? entryOf("policy", DENY_ALL) : undefined;
  }
}

/** A write to the index: an entry to store, or with no value, one to delete. */
export type Change = Entry | { kind: Kind; name: string; value?: undefined };

/** An archived card keeps what routing and listing need. */
export function archiveOf(card: Card, lastSeen: number, reason: "left" | "silent" | "restored"): Entry {
  const capabilities = card.capabilities.map(({ input_schema: _input, output_schema: _output, ...rest }) => rest);
  const last_seen = new Date(lastSeen).toISOString();
  return entryOf("archive", { v: 1, card: { ...card, capabilities }, last_seen, reason });
}
