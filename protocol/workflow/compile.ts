// Checks a definition as a whole, and turns it into what a run executes.
import type { Path, Problem } from "../document.js";
import { parseInput } from "../errors.js";
import { type WorkOptions, workOptionsSchema } from "../options.js";
import { nearestTags } from "../similar-tags.js";
import {
  type ActionDefinition,
  DEFAULT_CONCURRENCY,
  MAX_WORKFLOW_DEPTH,
  OPTION_NAMES,
  type StepDefinition,
  type WorkflowDefinition,
} from "./definition.js";
import { sortSteps, upstreamOf } from "./graph.js";
import type { Scope } from "./scope.js";
import { compileBare, compileTemplate, holdsExpression, OPEN, type Surroundings, type Template } from "./template.js";

/** One task to send: to a capability, or as a run of another workflow. */
export interface Action {
  capability?: string;
  workflow?: string | WorkflowDefinition;
  input: Template;
  options(scope: Scope): WorkOptions;
}

export interface Step {
  name: string;
  needs: string[];
  dependants: string[];
  /** The results that its expressions read. */
  reads: Set<string>;
  when?: Template;
  forEach?: Template;
  concurrency: number;
  approval?: Template;
  /** How long an approval or a breakpoint may wait. */
  patience?: number;
  /** Absent if the step is only an approval. */
  main?: Action;
  fallback?: Action;
  undo?: Action & { reads: Set<string> };
}

export interface Workflow {
  name: string;
  definition: WorkflowDefinition;
  steps: Map<string, Step>;
  output: Template;
  outputReads: Set<string>;
}

/** Past this many, more problems help nobody, and finding near names for them all would be slow. */
const MAX_PROBLEMS = 20;
const NOT_FOR_WORKFLOWS = ["retries", "backoff", "idempotency_key"] as const;
const expression = (text: string): string => `${OPEN}${text}}`;
const INPUT_AND_STEPS = { input: expression("input"), steps: expression("steps") };
const ITEM_AND_RESULT = { item: expression("item"), index: expression("index"), result: expression("result") };

/** The workflow can be used only if there are no problems. */
export function compileWorkflow(definition: WorkflowDefinition): { workflow: Workflow; problems: Problem[] } {
  const problems: Problem[] = [];
  return { workflow: new Compiler(definition, [], 1, problems).compile(), problems };
}

class Compiler {
  readonly #definition: WorkflowDefinition;
  readonly #root: Path;
  readonly #depth: number;
  readonly #problems: Problem[];
  readonly #names: string[];
  readonly #places: Map<string, number>;

  constructor(definition: WorkflowDefinition, root: Path, depth: number, problems: Problem[]) {
    this.#definition = definition;
    this.#root = root;
    this.#depth = depth;
    this.#problems = problems;
    this.#names = Object.keys(definition.steps);
    this.#places = new Map(this.#names.map((name, at) => [name, at]));
  }

  compile(): Workflow {
    const definition = this.#definition;
    const written = Object.entries(definition.steps);
    const needs = written.map(([name, step]) => this.#needsOf(name, step));
    const { order, dependants, cycle } = sortSteps(needs);
    const named = (places: number[] = []) => places.map((at) => this.#names[at] ?? "");
    if (cycle) {
      const path = named(cycle);
      const shown = path.length > 40 ? [...path.slice(0, 20), "…", ...path.slice(-20)] : path;
      this.#refuse(
        ["steps", path[0] ?? "", "needs"],
        `These steps need each other: ${shown.join(" → ")}. Remove one of the needs.`,
      );
    }
    const upstream = upstreamOf(needs, order);
    const steps = written.map(([name, step], at): [string, Step] => {
      const precedes = (other: number) => cycle !== undefined || ((upstream[at] ?? 0n) >> BigInt(other)) % 2n === 1n;
      return [name, { ...this.#step(name, step, named(needs[at]), precedes), dependants: named(dependants[at]) }];
    });
    const outputReads = new Set<string>();
    const around = this.#surroundings([], this.#names, outputReads, () => true);
    const output = compileTemplate(orDefault(definition.output, expression("steps")), ["output"], around);
    return { name: definition.name ?? "unnamed", definition, steps: new Map(steps), output, outputReads };
  }

  #refuse(path: Path, message: string): void {
    if (this.#problems.length < MAX_PROBLEMS) this.#problems.push({ path: [...this.#root, ...path], message });
  }

  #noSuchStep(name: string): string {
    const [nearest] = this.#problems.length < MAX_PROBLEMS ? nearestTags(name.slice(0, 64), this.#names) : [];
    return `There is no step "${name.slice(0, 64)}". Did you mean "${nearest}"?`;
  }

  #needsOf(name: string, { needs = [] }: StepDefinition): number[] {
    const names = typeof needs === "string" ? needs.split(/\s*[,，]\s*/) : needs;
    const places = names.flatMap((needed, at) => {
      const place = this.#places.get(needed);
      if (place === undefined) this.#refuse(["steps", name, "needs", at], this.#noSuchStep(needed));
      return place ?? [];
    });
    return [...new Set(places)];
  }

  #surroundings(
    more: string[],
    wholeSteps: string[],
    reads: Set<string>,
    precedes: (step: number) => boolean,
  ): Surroundings {
    return {
      variables: ["input", "steps", ...more],
      wholeSteps,
      isStep: (name) => this.#places.has(name),
      read: (step) => {
        const place = this.#places.get(step);
        if (place === undefined) throw new Error(this.#noSuchStep(step));
        if (!precedes(place))
          throw new Error(`This reads the step "${step}", which may not have finished yet. Add it to needs.`);
        reads.add(step);
      },
      refuse: (path, message) => this.#refuse(path, message),
    };
  }

  #step(
    name: string,
    step: StepDefinition,
    needs: string[],
    precedes: (step: number) => boolean,
  ): Omit<Step, "dependants"> {
    const path = ["steps", name];
    const reads = new Set<string>();
    const around = (...more: string[]) => this.#surroundings(more, needs, reads, precedes);
    const loops = step.for_each !== undefined;
    const perItem = loops ? ["item", "index"] : [];
    const acts = step.capability !== undefined || step.workflow !== undefined;
    const approval = readApproval(name, step.approval);
    if (!loops && step.concurrency !== undefined)
      this.#refuse([...path, "concurrency"], "This needs for_each. Add it, or remove this.");
    if (!acts && approval !== undefined) {
      for (const key of ["input", "for_each", "fallback", "compensate"] as const) {
        if (step[key] !== undefined)
          this.#refuse([...path, key], "This needs a capability or a workflow. Add one, or remove this.");
      }
    }
    const input = orDefault(step.input, loops ? expression("item") : INPUT_AND_STEPS);
    const options = this.#fixedOptions(step, path);
    const compiled: Omit<Step, "dependants"> = {
      name,
      needs,
      reads,
      when: step.when === undefined ? undefined : compileBare(step.when, [...path, "when"], around()),
      forEach: loops ? compileBare(step.for_each, [...path, "for_each"], around()) : undefined,
      concurrency: Number(step.concurrency ?? DEFAULT_CONCURRENCY),
      approval: approval === undefined ? undefined : compileTemplate(approval, [...path, "approval"], around()),
      patience: acts ? options.ttl : (options.timeout ?? options.ttl),
      main: acts || approval === undefined ? this.#action(step, path, input, around(...perItem), options) : undefined,
    };
    if (step.fallback !== undefined) {
      const fallback = this.#action(step.fallback, [...path, "fallback"], null, around(...perItem, "error"));
      const hasInput = typeof step.fallback === "object" && step.fallback.input !== undefined;
      compiled.fallback = hasInput || !compiled.main ? fallback : { ...fallback, input: compiled.main.input };
    }
    if (step.compensate !== undefined) {
      const undoReads = new Set<string>();
      const own = loops ? undefined : this.#places.get(name);
      const whole = loops ? needs : [...needs, name];
      const after = this.#surroundings(
        [...perItem, "result"],
        whole,
        undoReads,
        (other) => other === own || precedes(other),
      );
      const undo = this.#action(
        step.compensate,
        [...path, "compensate"],
        loops ? ITEM_AND_RESULT : INPUT_AND_STEPS,
        after,
      );
      compiled.undo = { ...undo, reads: undoReads };
    }
    return compiled;
  }

  #action(
    given: string | ActionDefinition,
    path: Path,
    defaultInput: unknown,
    around: Surroundings,
    known?: WorkOptions,
  ): Action {
    const action = typeof given === "string" ? { capability: given } : given;
    const { capability, workflow } = action;
    if ((capability === undefined) === (workflow === undefined)) {
      this.#refuse(
        path,
        `This names ${capability ? "both a capability and" : "neither a capability nor"} a workflow. Give one.`,
      );
    }
    if (capability?.includes(OPEN)) {
      this.#refuse(
        [...path, "capability"],
        "A capability cannot be an expression. Write a step for each, with `when`.",
      );
    }
    if (workflow !== undefined) this.#checkInner(action, path);
    const fixed = known ?? this.#fixedOptions(action, path);
    const changing = OPTION_NAMES.filter((name) => action[name] !== undefined && holdsExpression(action[name]));
    const rest = compileTemplate(Object.fromEntries(changing.map((name) => [name, action[name]])), path, around);
    return {
      capability,
      workflow,
      input: compileTemplate(orDefault(action.input, defaultInput), [...path, "input"], around),
      options: (scope) => (changing.length === 0 ? fixed : { ...fixed, ...readOptions(rest(scope).value) }),
    };
  }

  #checkInner(action: ActionDefinition, path: Path): void {
    for (const key of NOT_FOR_WORKFLOWS) {
      if (action[key] !== undefined)
        this.#refuse([...path, key], "This does not apply to a workflow. Set it on that workflow's steps.");
    }
    if (typeof action.workflow !== "object") return;
    const inner = [...path, "workflow"];
    if (this.#depth < MAX_WORKFLOW_DEPTH)
      new Compiler(action.workflow, [...this.#root, ...inner], this.#depth + 1, this.#problems).compile();
    else this.#refuse(inner, `Workflows nest more than ${MAX_WORKFLOW_DEPTH} deep here. Flatten them.`);
  }

  #fixedOptions(action: ActionDefinition, path: Path): WorkOptions {
    const names = OPTION_NAMES.filter((name) => action[name] !== undefined && !holdsExpression(action[name]));
    const parsed = workOptionsSchema.safeParse(Object.fromEntries(names.map((name) => [name, action[name]])));
    for (const issue of parsed.error?.issues ?? []) this.#refuse([...path, ...issue.path], issue.message);
    return parsed.data ?? {};
  }
}

/** Null is a value here, so `??` would not do. */
const orDefault = (value: unknown, otherwise: unknown): unknown => (value === undefined ? otherwise : value);

/** YAML 1.1 taught people to write yes and no. */
function readApproval(step: string, approval: string | boolean = false): string | undefined {
  if (/^(false|no|off)$/i.test(String(approval))) return undefined;
  return /^(true|yes|on|required)$/i.test(String(approval)) ? `Approve the step "${step}"?` : String(approval);
}

/** Keys and sessions are often numeric ids. */
function readOptions(values: unknown): WorkOptions {
  const asText = ([name, value]: [string, unknown]) => [
    name,
    typeof value === "number" || typeof value === "bigint" ? String(value) : value,
  ];
  return parseInput(workOptionsSchema, Object.fromEntries(Object.entries(Object(values)).map(asText)), "Its options");
}

export const edgesOf = ({ steps }: Workflow): { from: string; to: string }[] =>
  [...steps.values()].flatMap(({ name, needs }) => needs.map((from) => ({ from, to: name })));

export const outlineOf = (workflow: Workflow) => ({
  name: workflow.name,
  steps: [...workflow.steps.keys()],
  edges: edgesOf(workflow),
});
