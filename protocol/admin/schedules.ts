import { z } from "zod";
import { ReachError } from "../errors.js";
import { entryOf, schemaOf } from "../index-entries.js";
import { canonicalJson, stringifyJson } from "../json.js";
import { defineVerb } from "./verb.js";

/** Every sidecar holds every schedule in memory. */
const MAX_SCHEDULES = 1000;
const MAX_LENGTH = 64 * 1024;

export const noSuchSchedule = (name: string): ReachError =>
  new ReachError("NOT_FOUND", `There is no schedule "${name}". \`agent-reach schedule list\` shows those that exist.`);

/** The sender has checked the definition. Saving the same one again changes nothing, so its ticks stay where they are. */
export const saveSchedule = defineVerb("The schedule", schemaOf("schedule"), (saved, catalog) => {
  const before = catalog.get("schedule", saved.name);
  const text = canonicalJson(stringifyJson(saved.definition));
  if (text.length > MAX_LENGTH) {
    throw new ReachError(
      "PAYLOAD_TOO_LARGE",
      "A schedule is at most 64 KiB. Put a reference to the data in its input.",
    );
  }
  if (!before && catalog.all("schedule").size >= MAX_SCHEDULES) {
    throw new ReachError("CONFLICT", `The mesh has ${MAX_SCHEDULES} schedules, the limit. Delete one first.`);
  }
  const changed = !before || canonicalJson(stringifyJson(before.definition)) !== text;
  return { changes: changed ? [entryOf("schedule", saved)] : [], result: { changed } };
});

export const deleteSchedule = defineVerb("The request", z.object({ name: z.string() }), ({ name }, catalog) => {
  if (!catalog.get("schedule", name)) throw noSuchSchedule(name);
  return { changes: [{ kind: "schedule", name }], result: { name } };
});
