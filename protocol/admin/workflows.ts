import { z } from "zod";
import type { Catalog } from "../catalog.js";
import { ReachError } from "../errors.js";
import { entryOf } from "../index-entries.js";
import { canonicalJson, stringifyJson } from "../json.js";
import { readReference, workflowNameSchema, workflowSchema } from "../workflow/definition.js";
import { actionsIn, entryName, findSaved, writeOut } from "../workflow/saved.js";
import { defineVerb } from "./verb.js";

/** Every sidecar holds every version in memory. */
const MAX_VERSIONS = 200;

const saveSchema = z.object({ name: workflowNameSchema, definition: workflowSchema, saved_at: z.string() });

/** The sender has checked the steps and expressions. What depends on the other saved workflows is checked here. */
export const saveWorkflow = defineVerb("The workflow", saveSchema, ({ name, saved_at, definition: given }, catalog) => {
  const definition = { ...given, name };
  writeOut(definition, (reference) => (reference === name ? definition : findSaved(catalog, reference).definition));
  const versions = catalog.workflowVersions.get(name) ?? [];
  const latest = versions.at(-1) ?? 0;
  // The order of keys means nothing, and a restore may change it.
  const textOf = (value: unknown) => canonicalJson(stringifyJson(value));
  if (latest > 0 && textOf(findSaved(catalog, name).definition) === textOf(definition)) {
    return { changes: [], result: { name, version: latest, changed: false } };
  }
  if (versions.length >= MAX_VERSIONS) {
    const detail = `"${name}" has ${MAX_VERSIONS} versions, the limit. Delete old ones, as in \`agent-reach workflow delete ${name}@${versions[0]}\`.`;
    throw new ReachError("CONFLICT", detail);
  }
  const version = latest + 1;
  const entry = entryOf("workflow", {
    v: 1,
    name: entryName(name, version),
    workflow: name,
    version,
    saved_at,
    definition,
  });
  return { changes: [entry], result: { name, version, changed: true } };
});

/** What names a saved workflow and can still start: the latest version of each other one, and schedules that are not paused. */
function* usesIn(catalog: Catalog, except: string): Generator<{ user: string; reference: unknown }> {
  for (const name of catalog.workflowVersions.keys()) {
    if (name === except) continue;
    for (const { workflow } of actionsIn(findSaved(catalog, name).definition))
      yield { user: `workflow "${name}"`, reference: workflow };
  }
  for (const { name, definition } of catalog.all("schedule").values())
    if (!definition.paused) yield { user: `schedule "${name}"`, reference: definition.workflow };
}

export const deleteWorkflow = defineVerb(
  "The request",
  z.object({ name: z.string() }),
  ({ name: reference }, catalog) => {
    const { name, version } = findSaved(catalog, reference);
    const versions = catalog.workflowVersions.get(name) ?? [];
    const deleted = readReference(reference)?.version === undefined ? versions : [version];
    for (const use of usesIn(catalog, name)) {
      const used = typeof use.reference === "string" ? readReference(use.reference.trim()) : undefined;
      if (used?.name !== name) continue;
      if (used.version === undefined ? deleted.length < versions.length : !deleted.includes(used.version)) continue;
      throw new ReachError("CONFLICT", `The ${use.user} uses "${use.reference}". Change or delete that first.`);
    }
    return {
      changes: deleted.map((each) => ({ kind: "workflow" as const, name: entryName(name, each) })),
      result: { name, deleted },
    };
  },
);
