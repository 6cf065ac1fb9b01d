import { z } from "zod";

/**
 * A zod schema as JSON Schema, for the agent's card. Sidecars refuse input that fails the card's schema, so it must
 * never be stricter than the zod schema: a part that zod judges only after changing the value is left open.
 */
export function toJsonSchema(schema: z.ZodType, io: "input" | "output"): Record<string, unknown> {
  const json = z.toJSONSchema(schema, {
    io,
    unrepresentable: "any",
    override: ({ zodSchema, jsonSchema }) => {
      if (io === "output") return;
      const { def } = zodSchema._zod;
      const checks = (def.checks ?? []).map((check) => check._zod.def);
      const isPreprocessed = def.type === "pipe" && def.in._zod.def.type === "transform";
      if (isPreprocessed || def.type === "catch" || ("coerce" in def && def.coerce)) {
        keepOnly(jsonSchema, ["description", "default"]);
      } else if ([def, ...checks].some(differsInJsonSchema)) keepOnly(jsonSchema, ["description", "default", "type"]);
    },
  });
  return { ...json };
}

/** `.trim()` and its kin run before later checks, a pattern loses its flags, and a `uri` may hold only ASCII. */
function differsInJsonSchema(check: { check?: string; format?: string; pattern?: RegExp } | object): boolean {
  if ("check" in check && check.check === "overwrite") return true;
  if ("format" in check && check.format === "url") return true;
  return "pattern" in check && check.pattern instanceof RegExp && /[ims]/.test(check.pattern.flags);
}

function keepOnly(schema: object, keywords: string[]): void {
  for (const keyword of Object.keys(schema)) if (!keywords.includes(keyword)) Reflect.deleteProperty(schema, keyword);
}
