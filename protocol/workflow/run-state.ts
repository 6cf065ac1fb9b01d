import type { ErrorInfo } from "../errors.js";
import { addUsage, type Usage } from "../usage.js";
import type { Step, Workflow } from "./compile.js";
import { Journal } from "./journal.js";
import type { EventOf, Gate, Role, RunEvent, RunHeader, Stop } from "./log.js";

const LONGEST_RUN = 30 * 86_400_000;

/** A step's work on one item. A step without `for_each` has one. */
export interface Unit {
  readonly of: StepState;
  readonly index: number;
  status: "running" | "completed" | "failed" | "undoing" | "undone" | "undo_failed";
  role: Role;
  /** Its latest task. */
  id: string;
  /** How often it has been undone. Work that was undone is new work when it runs again. */
  epoch: number;
  /** A digest of the item. */
  item?: string;
  result?: string;
  error?: ErrorInfo;
  agent?: string;
}

interface Progress {
  status: "pending" | "waiting" | "running" | "completed" | "skipped";
  /** How many of its needs have not finished. */
  unmet: number;
  /** The gate that it waits at, or last passed. */
  gate: Gate | undefined;
  until: number;
  /** Its units: in all, started, running and done. */
  count: number;
  cursor: number;
  active: number;
  done: number;
  /** It finished in an earlier round, and was not undone. */
  kept: boolean;
  startedAt?: number;
  endedAt?: number;
}

export interface StepState extends Progress {
  readonly step: Step;
  readonly units: Unit[];
  /** Units whose fallback has yet to start. */
  readonly fallen: Set<Unit>;
  answer?: string;
}

interface Head {
  phase: "running" | "stopping" | "compensating" | "ended";
  /** Raised by each retry. */
  round: number;
  since: number;
  unfinished: number;
  planned: number;
  stop: Stop | undefined;
}

const unstarted = (step: Step) =>
  ({ status: "pending", unmet: step.needs.length, gate: undefined, until: 0, cursor: 0, active: 0, done: 0 }) as const;

/** The fold of a run's log. An event costs the same however long the run is. */
export class RunState {
  readonly journal = new Journal();
  readonly workflow: Workflow;
  readonly header: RunHeader;
  readonly head: Head;
  readonly steps = new Map<string, StepState>();
  /** Steps that may have something to do. */
  readonly agenda = new Set<StepState>();
  readonly waiting = new Set<StepState>();
  readonly active = new Set<Unit>();
  /** Units that have a compensation, in the order in which they finished. */
  readonly undoable: Unit[] = [];
  readonly #spending: [task: string, usage: Usage][] = [];

  constructor(workflow: Workflow, header: RunHeader, createdAt: number) {
    this.workflow = workflow;
    this.header = header;
    const since = header.not_before ?? createdAt;
    this.head = { phase: "running", round: 1, since, unfinished: workflow.steps.size, planned: 0, stop: undefined };
    for (const step of workflow.steps.values()) {
      const state: StepState = { ...unstarted(step), step, count: 0, kept: false, units: [], fallen: new Set() };
      this.steps.set(step.name, state);
      if (state.unmet === 0) this.agenda.add(state);
    }
  }

  get deadline(): number {
    return this.head.since + (this.header.timeout ?? LONGEST_RUN);
  }

  /** A task that is retried reports its whole usage again, so only its last report counts. */
  get usage(): Usage | undefined {
    return [...new Map(this.#spending).values()].reduce<Usage | undefined>(addUsage, undefined);
  }

  /** When time alone gives it something to do. Every step ends, so the default deadline needs no timer. */
  wakeAt(now: number): number | undefined {
    if (this.head.phase !== "running") return undefined;
    if (this.isDelayed(now)) return this.head.since;
    const times = [...this.waiting].map(({ until }) => until);
    return times.length > 0 || this.header.timeout !== undefined ? Math.min(this.deadline, ...times) : undefined;
  }

  isDelayed(now: number): boolean {
    return this.head.since === this.header.not_before && this.head.planned === 0 && now < this.head.since;
  }

  stepNamed(name: string): StepState {
    const state = this.steps.get(name);
    if (!state) throw new Error(`the run has no step "${name}"`);
    return state;
  }

  apply(event: RunEvent, at: number): void {
    const { journal, head } = this;
    if (event.type === "finish") return journal.assign(head, { phase: "ended" });
    if (event.type === "retry") return this.#reopen(event.round, at);
    if (event.type === "stop") {
      for (const state of [...this.waiting]) journal.remove(this.waiting, state);
      return journal.assign(head, { phase: "stopping", stop: event });
    }
    const state = this.stepNamed(event.step);
    switch (event.type) {
      case "wait":
        journal.add(this.waiting, state);
        return journal.assign(state, { status: "waiting", gate: event.gate, until: event.until });
      case "pass":
        journal.remove(this.waiting, state);
        journal.add(this.agenda, state);
        return journal.assign(state, { status: "pending" });
      case "skip":
        return this.#close(state, "skipped", at);
      case "settle":
        journal.remove(this.waiting, state);
        journal.assign(state, { answer: event.result ?? state.answer, done: state.count });
        return this.#close(state, "completed", state.kept ? (state.endedAt ?? at) : at);
      case "begin":
        journal.assign(head, { planned: head.planned + event.count });
        journal.assign(state, { status: "running", count: event.count, startedAt: at, endedAt: undefined });
        return event.count === 0 ? this.#close(state, "completed", at) : undefined;
      case "keep":
        journal.assign(state, { cursor: event.index + 1 });
        return this.#countDone(state, at);
      case "start":
        return this.#start(state, event);
      case "end":
        return this.#end(state, event, at);
    }
  }

  #start(state: StepState, { index, role, id, item }: EventOf<"start">): void {
    const { journal } = this;
    const unit: Unit = state.units[index] ?? { of: state, index, status: "running", role, id, epoch: 0 };
    if (index === state.units.length) journal.push(state.units, unit);
    journal.add(this.active, unit);
    if (role === "undo") {
      journal.pop(this.undoable);
      journal.assign(this.head, { phase: "compensating" });
      return journal.assign(unit, { status: "undoing", id });
    }
    journal.remove(state.fallen, unit);
    journal.assign(unit, { status: "running", role, id, item: item ?? unit.item, error: undefined, agent: undefined });
    journal.assign(state, { active: state.active + 1, cursor: Math.max(state.cursor, index + 1) });
  }

  #end(state: StepState, { index, result, error, agent, usage }: EventOf<"end">, at: number): void {
    const { journal } = this;
    const unit = state.units[index];
    if (!unit) throw new Error(`the step "${state.step.name}" has no item ${index}`);
    journal.remove(this.active, unit);
    if (usage) journal.push(this.#spending, [unit.id, usage]);
    if (unit.status === "undoing") {
      return journal.assign(
        unit,
        error ? { status: "undo_failed", error } : { status: "undone", epoch: unit.epoch + 1 },
      );
    }
    journal.assign(unit, { status: error ? "failed" : "completed", result, error, agent });
    journal.assign(state, { active: state.active - 1, endedAt: at });
    journal.add(this.agenda, state);
    if (error) return fallsBack(unit, error) ? journal.add(state.fallen, unit) : undefined;
    if (state.step.undo) journal.push(this.undoable, unit);
    this.#countDone(state, at);
  }

  #countDone(state: StepState, at: number): void {
    this.journal.assign(state, { done: state.done + 1 });
    if (state.done === state.count) this.#close(state, "completed", at);
  }

  #close(state: StepState, status: "completed" | "skipped", endedAt: number): void {
    const { journal, head } = this;
    journal.assign(state, { status, endedAt });
    journal.assign(head, { unfinished: head.unfinished - 1 });
    for (const name of state.step.dependants) {
      const next = this.stepNamed(name);
      journal.assign(next, { unmet: next.unmet - 1 });
      if (next.unmet === 0) journal.add(this.agenda, next);
    }
  }

  /** Every step waits for its needs again, kept ones too, so that nothing overtakes a step that runs again. */
  #reopen(round: number, since: number): void {
    const { journal } = this;
    const stillDone: Unit[] = [];
    for (const state of this.steps.values()) {
      const kept =
        (state.kept || state.status === "completed") && state.units.every(({ status }) => status !== "undone");
      const times = kept ? {} : { startedAt: undefined, endedAt: undefined };
      journal.assign(state, { ...unstarted(state.step), ...times, kept });
      for (const unit of [...state.fallen]) journal.remove(state.fallen, unit);
      for (const unit of state.units) if (unit.status === "undo_failed") stillDone.push(unit);
      if (state.unmet === 0) journal.add(this.agenda, state);
    }
    for (const unit of stillDone.sort((a, b) => (a.of.endedAt ?? 0) - (b.of.endedAt ?? 0))) {
      journal.assign(unit, { status: "completed", error: undefined });
      journal.push(this.undoable, unit);
    }
    journal.assign(this.head, {
      phase: "running",
      round,
      since,
      unfinished: this.steps.size,
      planned: 0,
      stop: undefined,
    });
  }
}

/** Someone who cancels a step wants it stopped, not done another way. */
export const fallsBack = (unit: Unit, error: ErrorInfo): boolean =>
  unit.role === "main" && unit.of.step.fallback !== undefined && error.code !== "CANCELLED";
