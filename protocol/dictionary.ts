import { z } from "zod";
import type { Catalog } from "./catalog.js";
import { stringifyJson } from "./json.js";
import type { JsonSchema } from "./json-schema.js";
import { exactTagSchema, tagSchema } from "./names.js";
import { anyObject, listOf, oneOrMany } from "./schema-parts.js";

const MAX_ENTRIES = 5000;

/** Ajv and the index hold plain numbers, also where the file has a 64-bit bound. */
const jsonSchema = anyObject.transform((schema): JsonSchema => JSON.parse(stringifyJson(schema)));

const definitionSchema = z.strictObject({
  description: z.string().max(4000).optional(),
  aliases: oneOrMany(z.array(exactTagSchema).max(100)).default([]),
  input_schema: jsonSchema.optional(),
  output_schema: jsonSchema.optional(),
});

/** A mapping whose keys are tags. Two spellings of one tag are refused, since one of them would be lost. */
function byTag<T>(value: z.ZodType<T>) {
  return z.record(z.string(), value).transform((given, context) => {
    const entries = new Map<string, T>();
    for (const [key, item] of Object.entries(given)) {
      const { data: tag, error } = exactTagSchema.safeParse(key);
      const clash =
        tag !== undefined && entries.has(tag) ? `is a second spelling of "${tag}". Merge the two` : undefined;
      const message = error?.issues[0]?.message ?? clash;
      if (message) context.addIssue({ code: "custom", path: [key], message });
      else if (tag) entries.set(tag, item);
    }
    if (entries.size > MAX_ENTRIES) context.addIssue(`has more than ${MAX_ENTRIES} entries. Apply it in parts`);
    return Object.fromEntries(entries);
  });
}

/** A tag alone, or a tag and one line of text, is a whole definition. */
const definition = z.preprocess(
  (given) => (typeof given === "string" ? { description: given } : (given ?? {})),
  definitionSchema,
);

const listToMapping = (given: unknown) =>
  Array.isArray(given) && given.every((tag) => typeof tag === "string")
    ? Object.fromEntries(given.map((tag) => [tag, {}]))
    : (given ?? {});

/** A dictionary as people write it. */
export const dictionarySchema = z.strictObject({
  v: z.literal(1).optional(),
  /** Whether agents may offer only the tags that are defined here. Left out, the mode stays as it is. */
  strict: z.boolean().optional(),
  capabilities: z.preprocess(listToMapping, byTag(definition)).default({}),
  /** Each alias and the tag that it stands for. */
  aliases: z.preprocess((given) => given ?? {}, byTag(exactTagSchema)).default({}),
  intents: z.preprocess((given) => given ?? {}, byTag(listOf(tagSchema, 32))).default({}),
});
export type Dictionary = z.output<typeof dictionarySchema>;

/** The dictionary in force, in the form that `dictionary apply` reads. */
export function dictionaryOf(catalog: Catalog) {
  const sorted = <T extends { name: string }>(entries: ReadonlyMap<string, T>) =>
    [...entries.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  return {
    strict: catalog.strict,
    capabilities: Object.fromEntries(sorted(catalog.all("capability")).map(({ v: _, name, ...rest }) => [name, rest])),
    intents: Object.fromEntries(sorted(catalog.all("intent")).map(({ name, tags }) => [name, tags])),
  };
}
