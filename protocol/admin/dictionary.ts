import { z } from "zod";
import { Catalog } from "../catalog.js";
import { type Dictionary, dictionarySchema } from "../dictionary.js";
import { ReachError } from "../errors.js";
import { type Change, entryOf, type ValueOf } from "../index-entries.js";
import { validatorFor } from "../json-schema.js";
import { exactTagSchema } from "../names.js";
import { nearDuplicateWarnings, nearestTags, quoted } from "../similar-tags.js";
import { defineVerb } from "./verb.js";

const MAX_WARNINGS = 50;

const refuse = (problem: string) => new ReachError("INVALID_INPUT", `The dictionary cannot be used. ${problem}`);

/** The dictionary that results from laying `file` over `base`. */
function merge(base: Catalog, file: Dictionary): Catalog {
  const merged = new Catalog();
  const define = (definition: ValueOf<"capability">) => {
    const aliases = [...new Set(definition.aliases)].filter((alias) => alias !== definition.name);
    merged.apply(entryOf("capability", { ...definition, aliases }));
  };
  for (const definition of base.all("capability").values()) define(definition);
  for (const intent of base.all("intent").values()) merged.apply(entryOf("intent", intent));
  for (const [name, definition] of Object.entries(file.capabilities)) define({ v: 1, name, ...definition });
  for (const [alias, name] of Object.entries(file.aliases)) {
    const definition = merged.get("capability", name) ?? { v: 1, name, aliases: [] };
    define({ ...definition, aliases: [...definition.aliases, alias] });
  }
  for (const [name, tags] of Object.entries(file.intents)) merged.apply(entryOf("intent", { v: 1, name, tags }));
  merged.apply(entryOf("dictionary", { v: 1, strict: file.strict ?? base.strict }));
  return merged;
}

/** Each name must mean one thing. */
function checkMeanings(dictionary: Catalog): void {
  const meanings = new Map<string, string>();
  const claim = (name: string, meaning: string) => {
    const other = meanings.get(name);
    if (other) {
      throw refuse(
        `"${name}" would be both ${other} and ${meaning}. Keep one; \`agent-reach dictionary remove\` drops an old entry.`,
      );
    }
    meanings.set(name, meaning);
  };
  for (const { name, aliases } of dictionary.all("capability").values()) {
    claim(name, "a capability");
    for (const alias of aliases) claim(alias, `an alias of "${name}"`);
  }
  for (const { name, tags } of dictionary.all("intent").values()) {
    claim(name, "an intent");
    const inner = tags.find((tag) => tag !== name && dictionary.get("intent", tag));
    if (inner) throw refuse(`The intent "${name}" names the intent "${inner}". List that one's tags in its place.`);
  }
}

function warningsFor(file: Dictionary, next: Catalog, catalog: Catalog): string[] {
  const known = new Set([...catalog.all("known").keys(), ...next.all("capability").keys()]);
  const warnings = nearDuplicateWarnings(Object.keys(file.capabilities), known, (tag) => next.canonical(tag));
  for (const [name, tags] of Object.entries(file.intents)) {
    if (known.has(name) && !tags.includes(name)) warnings.push(`The intent "${name}" hides the tag of that name.`);
    const unknown = tags.filter((tag) => !tag.includes("*") && !known.has(tag) && !next.definitionOf(tag));
    if (unknown.length > 0) warnings.push(`The intent "${name}" needs ${quoted(unknown)}, which no agent has offered.`);
  }
  for (const { agent_id, capabilities } of next.strict ? catalog.all("agent").values() : []) {
    const unknown = capabilities.map(({ name }) => name).filter((tag) => !next.definitionOf(tag));
    if (unknown.length > 0) warnings.push(`${agent_id} gets no work for ${quoted(unknown)}: the dictionary is strict.`);
  }
  return warnings.slice(0, MAX_WARNINGS);
}

const applySchema = z.strictObject({ dictionary: dictionarySchema, replace: z.boolean().default(false) });

export const applyDictionary = defineVerb("The dictionary", applySchema, ({ dictionary: file, replace }, catalog) => {
  for (const [name, definition] of Object.entries(file.capabilities)) {
    for (const field of ["input_schema", "output_schema"] as const) {
      if (definition[field]) validatorFor(definition[field], `capabilities.${name}.${field}`);
    }
  }
  const next = merge(replace ? new Catalog() : catalog, { ...file, strict: file.strict ?? catalog.strict });
  checkMeanings(next);
  const kinds = ["capability", "intent"] as const;
  const stored = kinds.flatMap((kind) => Array.from(next.all(kind).values(), (value) => entryOf(kind, value)));
  const removed = kinds.flatMap((kind) =>
    [...catalog.all(kind).keys()].filter((name) => !next.get(kind, name)).map((name): Change => ({ kind, name })),
  );
  const mode = entryOf("dictionary", { v: 1, strict: next.strict });
  return {
    // Strict mode begins only once every tag is defined, and ends before any is removed.
    changes: next.strict ? [...stored, ...removed, mode] : [mode, ...stored, ...removed],
    result: {
      strict: next.strict,
      capabilities: next.all("capability").size,
      intents: next.all("intent").size,
      removed: removed.map(({ name }) => name),
      warnings: warningsFor(file, next, catalog),
    },
  };
});

/** Removes a capability's definition, an alias or an intent. */
export const removeFromDictionary = defineVerb(
  "The request",
  z.strictObject({ name: exactTagSchema }),
  ({ name }, catalog) => {
    const definition = catalog.definitionOf(name);
    let change: Change = { kind: definition ? "capability" : "intent", name };
    if (definition && definition.name !== name) {
      change = entryOf("capability", { ...definition, aliases: definition.aliases.filter((alias) => alias !== name) });
    } else if (!definition && !catalog.get("intent", name)) {
      const nearest = quoted(nearestTags(name, [...catalog.all("capability").keys(), ...catalog.all("intent").keys()]));
      throw new ReachError(
        "NOT_FOUND",
        `The dictionary has no "${name}". ${nearest ? `The nearest are ${nearest}.` : "It is empty."}`,
      );
    }
    return { changes: [change], result: { removed: [name] } };
  },
);
