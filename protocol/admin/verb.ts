import type { z } from "zod";
import type { Catalog } from "../catalog.js";
import { parseInput } from "../errors.js";
import type { Change } from "../index-entries.js";

/** An operator's request to the registry. */
export interface Verb<Result = unknown> {
  /** Throws to refuse. It has no effects, because the registry calls it again if the index changed meanwhile. */
  decide(body: unknown, catalog: Catalog): { changes: Change[]; result: Result };
}

/** `what` names the body in errors. */
export function defineVerb<Input, Result>(
  what: string,
  schema: z.ZodType<Input>,
  decide: (input: Input, catalog: Catalog) => { changes: Change[]; result: Result },
): Verb<Result> {
  return { decide: (body, catalog) => decide(parseInput(schema, body, what), catalog) };
}
