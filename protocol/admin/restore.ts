import { z } from "zod";
import { RESTORED_KINDS } from "../backup.js";
import { parseInput } from "../errors.js";
import { type Change, entryOf, schemaOf } from "../index-entries.js";
import { defineVerb } from "./verb.js";

const changesSchema = z.array(
  z.object({ kind: z.enum(RESTORED_KINDS), name: z.string(), value: z.unknown().optional() }),
);

/** One part of a restore. A backup may be larger than a message, so `restoreBackup` sends it in parts. */
export const restore = defineVerb("The backup", changesSchema, (changes) => ({
  changes: changes.map(
    ({ kind, name, value }): Change =>
      value === undefined ? { kind, name } : entryOf(kind, parseInput(schemaOf(kind), value, `The ${kind} "${name}"`)),
  ),
  result: {},
}));
