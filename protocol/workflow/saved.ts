// Saved workflows. Each version is an index entry of its own, named `<workflow>@<version>`.
import { z } from "zod";
import type { Catalog } from "../catalog.js";
import { ReachError } from "../errors.js";
import { stringifyJson } from "../json.js";
import { nearestTags, quoted } from "../similar-tags.js";
import {
  type ActionDefinition,
  MAX_DEFINITION_BYTES,
  MAX_WORKFLOW_DEPTH,
  readReference,
  type WorkflowDefinition,
  workflowSchema,
} from "./definition.js";

const savedSchema = z.object({
  workflow: z.string(),
  version: z.number(),
  saved_at: z.string(),
  definition: workflowSchema,
});

export interface Saved {
  name: string;
  version: number;
  saved_at: string;
  definition: WorkflowDefinition;
}

export const entryName = (name: string, version: number): string => `${name}@${version}`;

/** `reference` is a name, for the latest version, or `name@3`. */
export function findSaved(catalog: Catalog, reference: string): Saved {
  const all = catalog.workflowVersions;
  const { name = reference.slice(0, 80), version: wanted } = readReference(reference) ?? {};
  const versions = all.get(name);
  const entry = catalog.get("workflow", entryName(name, wanted ?? versions?.at(-1) ?? 0));
  if (entry) {
    const { version, saved_at, definition } = savedSchema.parse(entry);
    return { name, version, saved_at, definition };
  }
  if (versions)
    throw new ReachError(
      "NOT_FOUND",
      `The workflow "${name}" has no version ${wanted}. It has ${versions.join(", ")}.`,
    );
  const nearest =
    all.size > 0 ? `The nearest names are ${quoted(nearestTags(name, all.keys()))}.` : "None is saved yet.";
  throw new ReachError(
    "NOT_FOUND",
    `There is no saved workflow "${name}". ${nearest} Save one with \`agent-reach workflow save\`.`,
  );
}

export function listSaved(catalog: Catalog) {
  return [...catalog.workflowVersions]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([name, versions]) => {
      const { version, saved_at, definition } = findSaved(catalog, name);
      return {
        name,
        version,
        versions,
        description: definition.description,
        steps: Object.keys(definition.steps).length,
        saved_at,
      };
    });
}

/** The definition with every saved workflow in it written out, so that a later save cannot change a run. */
export function writeOut(
  root: WorkflowDefinition,
  find: (reference: string) => WorkflowDefinition,
): WorkflowDefinition {
  let bytes = 0;
  const count = (definition: WorkflowDefinition) => {
    bytes += Buffer.byteLength(stringifyJson(definition));
    if (bytes <= MAX_DEFINITION_BYTES) return definition;
    const detail =
      "With the saved workflows that it uses, the workflow is over the limit of 1 MiB. Use for_each in place of repeated steps.";
    throw new ReachError("PAYLOAD_TOO_LARGE", detail);
  };

  const inAction = <Action extends ActionDefinition | string | undefined>(action: Action, above: string[]): Action => {
    if (typeof action !== "object" || action.workflow === undefined) return action;
    const { workflow } = action;
    const path = [...above, typeof workflow === "string" ? workflow : "(written out)"];
    if (typeof workflow === "string" && above.includes(workflow)) {
      throw new ReachError(
        "INVALID_INPUT",
        `These workflows contain each other: ${path.join(" → ")}. Remove one of the steps.`,
      );
    }
    if (path.length >= MAX_WORKFLOW_DEPTH) {
      throw new ReachError(
        "INVALID_INPUT",
        `Workflows nest more than ${MAX_WORKFLOW_DEPTH} deep: ${path.join(" → ")}. Flatten them.`,
      );
    }
    return { ...action, workflow: inWorkflow(typeof workflow === "string" ? count(find(workflow)) : workflow, path) };
  };

  const inWorkflow = (definition: WorkflowDefinition, above: string[]): WorkflowDefinition => {
    const steps = Object.entries(definition.steps).map(([name, step]) => {
      const [fallback, compensate] = [inAction(step.fallback, above), inAction(step.compensate, above)];
      return [name, { ...inAction(step, above), fallback, compensate }];
    });
    return { ...definition, steps: Object.fromEntries(steps) };
  };
  return inWorkflow(count(root), []);
}

/** The steps, fallbacks and compensations of a definition, and of those that are written out in it. */
export function* actionsIn({ steps }: WorkflowDefinition): Generator<ActionDefinition> {
  for (const step of Object.values(steps)) {
    for (const given of [step, step.fallback, step.compensate]) {
      const action = typeof given === "string" ? { capability: given } : given;
      if (action) yield action;
      if (typeof action?.workflow === "object") yield* actionsIn(action.workflow);
    }
  }
}
