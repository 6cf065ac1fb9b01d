// Pieces that several schemas are made of.
import { z } from "zod";

export const anyObject = z.record(z.string(), z.unknown());

export const httpUrl = (error = "must be an http or https URL") => z.url({ protocol: /^https?$/, error });

/** An object whose keys are all known. A key with no value, as YAML reads `key:`, counts as left out, unless it is `nullable`. */
export const fields = <Shape extends z.ZodRawShape>(shape: Shape, nullable: string[] = []) =>
  z.preprocess((given) => {
    if (typeof given !== "object" || given === null || Array.isArray(given)) return given;
    return Object.fromEntries(Object.entries(given).filter(([key, value]) => value !== null || nullable.includes(key)));
  }, z.strictObject(shape));

/** A list of texts, or one text on its own. */
export const oneOrMany = <List extends z.ZodArray>(list: List) =>
  z.preprocess((given) => (typeof given === "string" ? [given] : given), list);

/** A list that is not empty, or one item of any type on its own. */
export const listOf = <T>(item: z.ZodType<T>, limit = 1000) =>
  z.preprocess((given) => (Array.isArray(given) ? given : [given]), z.array(item).min(1).max(limit));
