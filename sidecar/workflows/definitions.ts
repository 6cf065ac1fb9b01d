import { LRUCache } from "lru-cache";
import { parseJson, stringifyJson } from "../../protocol/json.js";
import { Payload } from "../../protocol/payload.js";
import { compileWorkflow, type Workflow } from "../../protocol/workflow/compile.js";
import { readReference, workflowSchema } from "../../protocol/workflow/definition.js";
import { actionsIn, findSaved, writeOut } from "../../protocol/workflow/saved.js";
import type { Context } from "../context.js";

export interface Resolved {
  workflow: Workflow;
  /** Its JSON, with every saved workflow in it written out. */
  text: string;
  /** Set if it was named. */
  version?: number;
}

const cacheByText = <T extends object>() =>
  new LRUCache<string, T>({ maxSize: 4 * 1024 * 1024, sizeCalculation: (_, text) => 1024 + text.length });

/** Compiled workflows by their text. Most runs repeat a few, and compiling one costs more than running it. */
export class Definitions {
  readonly #context: Context;
  readonly #stored = cacheByText<Workflow>();
  readonly #given = cacheByText<Resolved>();

  constructor(context: Context) {
    this.#context = context;
  }

  /** For the text in a run's log, which was checked when the run started. */
  compile(text: string): Workflow {
    let workflow = this.#stored.get(text);
    if (!workflow) {
      ({ workflow } = compileWorkflow(workflowSchema.parse(parseJson(text))));
      this.#stored.set(text, workflow);
    }
    return workflow;
  }

  /** Checks what a caller gave: a definition, its text, or a saved name. */
  async resolve(given: unknown): Promise<Resolved> {
    const { directory } = this.#context;
    const isName = typeof given === "string" && readReference(given) !== undefined;
    const key = typeof given === "string" ? given : Payload.fromValue(given, "The workflow").line;
    const known = isName ? undefined : this.#given.get(key);
    if (known) return known;

    const { validateWorkflow } = await import("../../protocol/workflow/validate.js");
    const inline = isName ? undefined : validateWorkflow(given);
    if (inline && ![...actionsIn(inline.definition)].some(({ workflow }) => typeof workflow === "string")) {
      const resolved = { workflow: inline, text: stringifyJson(inline.definition) };
      this.#given.set(key, resolved);
      return resolved;
    }
    // A run that is started right after a save, through another sidecar, must get the new version.
    await directory.sync().catch(() => undefined);
    const saved = inline ? undefined : findSaved(directory.catalog, key);
    const root = inline?.definition ?? saved?.definition;
    const text = stringifyJson(root && writeOut(root, (name) => findSaved(directory.catalog, name).definition));
    // A restored backup may hold a workflow that no one has checked.
    const resolved = this.#given.get(text) ?? { workflow: validateWorkflow(parseJson(text), saved?.name), text };
    this.#given.set(text, resolved);
    return { ...resolved, version: saved?.version };
  }
}
