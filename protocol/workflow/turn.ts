// The pure transition. What is known goes in; events and tasks to send come out, and must be stored in one commit.
import { formatDuration } from "../duration.js";
import { type ErrorInfo, ReachError } from "../errors.js";
import { digest } from "../names.js";
import type { WorkOptions } from "../options.js";
import { Payload } from "../payload.js";
import { isFinished, MAX_QUESTIONS, type Task } from "../task.js";
import { DEFAULT_ANSWER_WAIT } from "../task-machine.js";
import { isBreakpoint, questionId, readVerdict } from "./approval.js";
import type { Action } from "./compile.js";
import { type EventOf, type Gate, type Role, type RunEvent, type Stop, stepFailed, type TaskRef } from "./log.js";
import type { Results } from "./results.js";
import { fallsBack, type RunState, type StepState, type Unit } from "./run-state.js";
import type { Scope } from "./scope.js";

/** A task to send. `key` is the same in every round that repeats the same work. */
export interface Start {
  ref: TaskRef;
  role: Role;
  action: Action;
  input: Payload;
  options: WorkOptions;
  key: string;
}

export type Ending = Omit<EventOf<"end">, "type" | "step" | "index">;

/** The id that an idempotency key leads to. */
export type KeyedId = (capability: string, key: string, tenant: string | undefined) => string;

/** What one commit holds. The rest is left for the next. */
const MAX_STARTS = 200;
const MAX_LOG_LENGTH = 96 * 1024;
const MAX_WORK = 2 * 1024 * 1024;

const WITHDRAWN: ErrorInfo = { code: "CANCELLED", detail: "The run stopped before it was sent.", retryable: false };

export class Turn {
  readonly events: RunEvent[] = [];
  readonly starts = new Map<Unit, Start>();
  readonly questions = new Map<string, Payload>();
  /** Set if the run completed. */
  output: Payload | undefined;
  /** Set if the run ended in any other way. */
  ending: Stop | undefined;
  /** The commit is full, so another turn must follow. */
  more = false;

  readonly #record: Task;
  readonly #state: RunState;
  readonly #results: Results;
  readonly #now: number;
  readonly #keyedId: KeyedId;
  #wants: string[] = [];
  #length = 0;
  #work = 0;

  /** It changes `state` through its journal. Keep the changes if the events are stored, and else roll them back. */
  constructor(record: Task, state: RunState, results: Results, now: number, keyedId: KeyedId) {
    this.#record = record;
    this.#state = state;
    this.#results = results;
    this.#now = now;
    this.#keyedId = keyedId;
  }

  get isFull(): boolean {
    if (this.events.length === 0) return false;
    return this.starts.size >= MAX_STARTS || this.#length > MAX_LOG_LENGTH || this.#work > MAX_WORK;
  }

  /** The unit that waits for this task. There is none if the news is a repeat, or late. */
  awaiting({ step, index, id }: TaskRef): Unit | undefined {
    const unit = this.#state.steps.get(step)?.units[index];
    return unit?.id === id && this.#state.active.has(unit) ? unit : undefined;
  }

  end(ref: TaskRef, ending: Ending): void {
    const unit = this.awaiting(ref);
    if (!unit) return;
    const { step, index } = ref;
    this.starts.delete(unit);
    this.#length += (ending.result ?? ending.error?.detail ?? "").length;
    this.#emit({ type: "end", step, index, ...ending });
    if (ending.error && !fallsBack(unit, ending.error)) this.#fail(unit.of, ending.error, index);
  }

  /** Does all that can be done. Returns the large payloads that it needs: provide them, and call it again. */
  decide(): string[] {
    const { head, active, undoable } = this.#state;
    this.#wants = [];
    for (let seen = -1; seen !== this.events.length && this.#wants.length === 0; ) {
      seen = this.events.length;
      if (head.phase === "running") this.#observe();
      if (head.phase === "running") this.#proceed();
      else if (head.phase === "ended") this.#reopen();
      else if (active.size === 0) this.#undo(undoable.at(-1));
    }
    return [...new Set(this.#wants)];
  }

  #emit(event: RunEvent): void {
    this.events.push(event);
    this.#length += 200;
    this.#state.apply(event, this.#now);
  }

  #hasRoom(): boolean {
    this.more ||= this.isFull;
    return !this.more;
  }

  #canRead(steps: Iterable<string>, packed = "null"): boolean {
    const missing = this.#results.missing(steps);
    if (this.#results.lacks(packed)) missing.push(packed);
    this.#wants = this.#wants.concat(missing);
    return missing.length === 0;
  }

  #stop(stop: Omit<Stop, "type">): void {
    if (this.#state.head.phase !== "running") return;
    this.#emit({ type: "stop", ...stop });
    for (const { ref } of [...this.starts.values()]) this.end(ref, { error: WITHDRAWN });
  }

  #fail({ step }: StepState, { code, detail, retryable }: ErrorInfo, index?: number): void {
    const item = step.forEach && index !== undefined ? ` on item ${index}` : "";
    const error = new ReachError(code, `${stepFailed(step.name)}${item}: ${detail}`, { retryable }).toJSON();
    this.#stop({ state: "failed", error, step: step.name });
  }

  /** Takes in what others wrote to the run's record, and the time. */
  #observe(): void {
    const { state, attempt, error = WITHDRAWN, questions = [] } = this.#record;
    const { head, waiting, deadline } = this.#state;
    if (isFinished(state) || attempt > head.round) return this.#stop({ state: "cancelled", error });
    for (const waiter of [...waiting]) {
      const id = questionId(waiter.step.name, waiter.gate);
      const answer = questions.find((question) => question.id === id)?.answer;
      if (head.phase !== "running") return;
      if (answer !== undefined) this.#answer(waiter, id, answer);
      else if (this.#now >= waiter.until) {
        const detail = `Nobody ${isBreakpoint(id) ? "resumed" : "approved"} it in time. Retry the run, or give it a longer ttl.`;
        this.#fail(waiter, { code: "EXPIRED", detail, retryable: false });
      }
    }
    if (this.#now < deadline || head.unfinished === 0) return;
    const detail = `The run did not end within ${formatDuration(deadline - head.since)}. Retry it, or raise its timeout.`;
    this.#stop({ state: "failed", error: { code: "TIMEOUT", detail, retryable: true } });
  }

  #answer(waiter: StepState, id: string, answer: string): void {
    const { name: step, main } = waiter.step;
    if (isBreakpoint(id)) return this.#emit({ type: "pass", step });
    if (!this.#canRead([], answer)) return;
    const { approved, reason } = readVerdict(this.#results.unpack(answer));
    if (approved) return this.#emit(main ? { type: "pass", step } : { type: "settle", step, result: answer });
    this.#fail(waiter, {
      code: "FORBIDDEN",
      detail: `It was rejected${reason ? `: ${reason}` : "."}`,
      retryable: false,
    });
  }

  #reopen(): void {
    if (this.#record.attempt <= this.#state.head.round) return;
    this.#results.clear();
    this.#emit({ type: "retry", round: this.#record.attempt });
  }

  #proceed(): void {
    const { head, agenda, journal, workflow } = this.#state;
    if (this.#state.isDelayed(this.#now)) return;
    for (const state of agenda) {
      if (head.phase !== "running" || !this.#hasRoom()) return;
      try {
        if (this.#advance(state)) journal.remove(agenda, state);
      } catch (error) {
        this.#fail(state, ReachError.from(error).toJSON());
      }
    }
    if (head.phase !== "running" || head.unfinished > 0 || !this.#canRead(workflow.outputReads)) return;
    try {
      this.output = workflow.output(this.#results.scope());
      this.#emit({ type: "finish" });
    } catch (thrown) {
      const { code, message } = ReachError.from(thrown);
      this.#stop({ state: "failed", error: new ReachError(code, `The output cannot be made: ${message}`).toJSON() });
    }
  }

  /** Returns whether the step has done all that it can for now. */
  #advance(state: StepState): boolean {
    const { step } = state;
    if (state.status === "pending" && state.unmet === 0) {
      if (state.kept) this.#emit({ type: "settle", step: step.name });
      else if (!this.#canRead(step.reads) || !this.#begin(state)) return false;
    }
    while (state.status === "running" && state.active < step.concurrency && this.#state.head.phase === "running") {
      const [fallen] = state.fallen;
      if (!fallen && state.cursor === state.count) break;
      if (!this.#hasRoom() || !this.#canRead(step.reads)) return false;
      if (fallen) this.#start(state, fallen.index, "fallback");
      else this.#start(state, state.cursor, "main");
    }
    return true;
  }

  #begin(state: StepState): boolean {
    const { name: step, when, approval } = state.step;
    const { header, head } = this.#state;
    const scope = this.#results.scope();
    const holds = when?.(scope).json ?? "true";
    this.#work += scope.work;
    if (holds === "false" || holds === "null") this.#emit({ type: "skip", step });
    else if (holds !== "true") {
      throw new ReachError("INVALID_INPUT", `when must give true or false, and gave ${holds.slice(0, 80)}.`);
    } else if (!state.gate && header.break_before?.includes(step)) {
      return this.#wait(state, "breakpoint", Payload.fromValue(`Paused before the step "${step}".`));
    } else if (approval && state.gate !== "approval") return this.#wait(state, "approval", approval(scope));
    else {
      const count = this.#results.itemsOf(state)?.length ?? 1;
      if (head.planned + count > header.allowance) {
        const detail = `${count} more would take the run past its limit of ${header.allowance} tasks. Use fewer, larger items, or raise the mesh's max_descendants.`;
        throw new ReachError("DELEGATION_LIMIT", detail);
      }
      this.#emit({ type: "begin", step, count });
    }
    return true;
  }

  /** A record holds only so many questions. The step is left on the agenda until there is room. */
  #wait({ step }: StepState, gate: Gate, question: Payload): boolean {
    const { waiting, header } = this.#state;
    if (waiting.size >= MAX_QUESTIONS) return false;
    this.questions.set(questionId(step.name, gate), question);
    const until = this.#now + (step.patience ?? header.defaults?.ttl ?? DEFAULT_ANSWER_WAIT);
    this.#emit({ type: "wait", step: step.name, gate, until });
    return true;
  }

  #undo(unit: Unit | undefined): void {
    if (!unit) {
      this.ending = this.#state.head.stop;
      return this.#emit({ type: "finish" });
    }
    const { reads, undo } = unit.of.step;
    if (this.#hasRoom() && this.#canRead([...reads, ...(undo?.reads ?? [])], unit.result)) {
      this.#start(unit.of, unit.index, "undo");
    }
  }

  #start(state: StepState, index: number, role: Role): void {
    const step = state.step.name;
    const earlier = state.units[index];
    const item = role === "main" ? this.#results.itemsOf(state)?.[index] : undefined;
    const mark = item && digest(item.line).slice(0, 16);
    if (mark && earlier?.status === "completed" && earlier.item === mark)
      return this.#emit({ type: "keep", step, index });
    let start: Start;
    try {
      start = this.#render(state, index, role);
    } catch (error) {
      this.#emit({ type: "start", step, index, role, id: "", item: mark });
      return this.end({ step, index, id: "" }, { error: ReachError.from(error).toJSON() });
    }
    this.#emit({ type: "start", step, index, role, id: start.ref.id, item: mark });
    const unit = this.awaiting(start.ref);
    if (unit) this.starts.set(unit, start);
  }

  #render(state: StepState, index: number, role: Role): Start {
    const { name: step, [role]: action } = state.step;
    if (!action) throw new Error(`the step "${step}" has no ${role}`);
    const { round } = this.#state.head;
    const epoch = state.units[index]?.epoch ?? 0;
    const scope = this.#scopeOf(state, index, role);
    const input = action.input(scope);
    let options = action.options(scope);
    this.#work += Math.max(scope.work, input.line.length);

    const key = digest(this.#record.work.message_id, step, index, role, epoch, input.line);
    // A workflow keeps its id, so that a retry of this run keeps the finished steps inside it.
    const ref: TaskRef = { step, index, id: round === 1 || action.workflow ? key : digest(key, round) };
    if (action.capability && options.idempotency_key !== undefined) {
      const idempotency_key = epoch > 0 ? `${options.idempotency_key}#${epoch + 1}` : options.idempotency_key;
      options = { ...options, idempotency_key };
      ref.id = this.#keyedId(action.capability, idempotency_key, options.tenant ?? this.#record.work.tenant);
    }
    if (action.workflow || options.idempotency_key !== undefined) ref.shared = true;
    return { ref, role, action, input, options, key };
  }

  #scopeOf(state: StepState, index: number, role: Role): Scope {
    const results = this.#results;
    const { error, result = "null" } = state.units[index] ?? {};
    return results.scope({
      item: results.itemsOf(state)?.[index],
      index: Payload.fromLine(String(index)),
      error: role === "fallback" ? Payload.fromValue({ code: error?.code, detail: error?.detail }) : undefined,
      result: role === "undo" ? results.unpack(result) : undefined,
    });
  }
}
