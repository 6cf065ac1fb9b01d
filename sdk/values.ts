import { closest } from "fastest-levenshtein";
import { z } from "zod";

/** A value that no schema describes. It is as loosely typed as the result of `JSON.parse`. */
export type Json = ReturnType<JSON["parse"]>;

/** Text such as `30s`, or a number of milliseconds. */
export type Duration = string | number;

/** Lets a schema for durations in text take milliseconds too. */
export const orMilliseconds = <T>(schema: z.ZodType<T>) => z.preprocess(withUnit, schema);

function withUnit(given: unknown): unknown {
  if (Array.isArray(given)) return given.map(withUnit);
  return typeof given === "number" ? `${given}ms` : given;
}

export const functionSchema = <Fn>() => z.custom<Fn>((given) => typeof given === "function", "must be a function");

export const signalSchema = z.instanceof(AbortSignal, { error: "must be an AbortSignal" });

/** An object of optional settings, in which a misspelt name is an error. */
export function optionsSchema<Shape extends z.ZodRawShape>(shape: Shape) {
  const known = Object.keys(shape);
  const suggest = (key: string) => `"${key}" is not an option. The nearest is "${closest(key.slice(0, 64), known)}"`;
  return z
    .strictObject(shape, {
      error: (issue) => (issue.code === "unrecognized_keys" ? issue.keys.map(suggest).join("; ") : undefined),
    })
    .partial();
}
