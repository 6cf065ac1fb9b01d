import { randomId } from "../../broker/random-id.js";
import type { StoredTask } from "../../broker/task-store.js";
import { poolOfOne } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { normalizeTag } from "../../protocol/names.js";
import type { WorkOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import { MAX_INLINE_ANSWER, type TaskTerms } from "../../protocol/task.js";
import { isBreakpoint, readVerdict } from "../../protocol/workflow/approval.js";
import type { Context } from "../context.js";
import type { CallResult, Origin, Receipt, TaskEvent, TaskView } from "../requests.js";
import { parentOf, type WorkFactory } from "../work.js";
import type { Runs } from "../workflows/runs.js";
import { Listing, type TaskFilter } from "./listing.js";
import { submitNested } from "./nested.js";
import { loadInput } from "./placement.js";
import { TaskReader } from "./reader.js";
import { callerOf, openTask, saveAlias } from "./records.js";
import type { Submissions } from "./submissions.js";
import { viewOf } from "./view.js";
import type { Watch } from "./watch.js";

/** What callers can do with durable tasks. Every API is an adapter over this. */
export class Tasks {
  readonly listing: Listing;
  readonly #context: Context;
  readonly #factory: WorkFactory;
  readonly #submissions: Submissions;
  readonly #reader: TaskReader;
  readonly #runs: Runs;

  constructor(context: Context, factory: WorkFactory, submissions: Submissions, watch: Watch, runs: Runs) {
    this.#runs = runs;
    this.#context = context;
    this.#factory = factory;
    this.#submissions = submissions;
    this.#reader = new TaskReader(context, watch);
    this.listing = new Listing(context);
  }

  /** Resolves once the task is on disk. `id` is a derived id, so that a repeat makes no second task. */
  async submit(
    capability: string,
    input: Payload,
    options: WorkOptions & Pick<TaskTerms, "min_timeout"> = {},
    origin: Origin = {},
    id?: string,
  ): Promise<Receipt> {
    const work = this.#factory.create(capability, options, origin);
    return submitNested(this.#context, this.#factory, work, origin, () =>
      this.#submissions.submit(work, input, options, id),
    );
  }

  /** Stores a submission that turned out invalid as a failed task. */
  reject(id: string, capability: string, input: Payload, error: ReachError, origin: Origin = {}): Promise<void> {
    // The capability's name may be the very thing that is invalid.
    const work = { ...this.#factory.create("-", {}, origin), message_id: id, capability: capability.slice(0, 128) };
    return this.#submissions.reject(work, input, error);
  }

  alias(id: string, taskId: string): Promise<void> {
    return saveAlias(this.#context, id, taskId);
  }

  async get(id: string, origin: Origin = {}, include: { input?: boolean } = {}): Promise<TaskView> {
    const stored = await openTask(this.#context, id, origin);
    const view = await viewOf(this.#context, stored);
    if (include.input) view.input = (await loadInput(this.#context, stored)).input;
    return view;
  }

  /** The task once it has finished, or as it stands after `ms`. */
  async wait(id: string, ms: number, origin: Origin = {}): Promise<TaskView> {
    return viewOf(this.#context, await lending(origin, (waiter) => this.#reader.wait(id, ms, waiter)));
  }

  /** Waits for the result, or rejects with the task's error. */
  result(id: string, origin: Origin = {}): Promise<CallResult> {
    return lending(origin, (waiter) => this.#reader.result(id, waiter));
  }

  async *events(id: string, after: string | undefined, origin: Origin = {}): AsyncGenerator<TaskEvent> {
    const parent = parentOf(origin);
    const giveBack = parent?.lendSlot();
    try {
      yield* this.#reader.events(id, after, stoppingWithParent(origin));
    } finally {
      giveBack?.();
    }
  }

  list(filter: TaskFilter = {}, origin: Origin = {}): Promise<TaskView[]> {
    const caller = callerOf(this.#context, origin);
    const capability = filter.capability && normalizeTag(filter.capability);
    return this.listing.list(
      { ...filter, capability },
      this.#context.directory.isOperator(caller) ? undefined : caller,
    );
  }

  /** A task that has already finished stays as it is. */
  async cancel(id: string, origin: Origin = {}): Promise<TaskView> {
    const stored = await openTask(this.#context, id, origin);
    const reason = `Cancelled by ${callerOf(this.#context, origin)}.`;
    const { stored: latest, applied } = await this.#context.store.apply(stored, { type: "cancel", reason });
    // No queued step may start once the caller has been told that its run is cancelled.
    if (applied && latest.task.kind === "run") await this.#runs.settle(latest.task.work.message_id);
    return viewOf(this.#context, latest);
  }

  /** Runs a failed, cancelled or expired task again, under the same id and key. */
  async retry(id: string, origin: Origin = {}): Promise<TaskView> {
    const known = await openTask(this.#context, id, origin);
    const { packed } = await loadInput(this.#context, known);
    const { stored, applied } = await this.#context.store.apply(known, { type: "retry" }, { body: packed });
    if (applied) return viewOf(this.#context, stored);
    throw conflict(
      stored,
      "only a failed, cancelled or expired task can be retried. Use replay to run its input as a new task",
    );
  }

  /** Submits a task's input again as a new task, with a new id and key. */
  async replay(id: string, origin: Origin = {}): Promise<TaskView> {
    const stored = await openTask(this.#context, id, origin);
    const { work, terms } = stored.task;
    const { timeout_layer, ...kept } = terms ?? {};
    const { amount, unit } = (work.root ? undefined : work.budgets?.[0]) ?? {};
    const budget = amount !== undefined && unit ? { amount, unit } : undefined;
    const options = { ...kept, budget, priority: work.priority, tenant: work.tenant };
    if (stored.task.kind === "run") return this.get((await this.#runs.replay(stored, options, origin)).id, origin);
    const { input } = await loadInput(this.#context, stored);
    return this.get((await this.submit(work.capability, input, options, origin, randomId())).id, origin);
  }

  /** With no `questionId`, answers the only open question. */
  async answer(id: string, questionId: string | undefined, answer: Payload, origin: Origin = {}): Promise<TaskView> {
    const { store, blobs } = this.#context;
    const known = await openTask(this.#context, id, origin);
    const { task } = known;
    const open = task.questions?.filter((question) => question.answer === undefined).map((one) => one.id) ?? [];
    if (task.state !== "input_required") throw conflict(known, "it has no open question");
    const chosen = questionId ?? (open.length === 1 ? open[0] : undefined);
    if (chosen === undefined || !open.includes(chosen)) {
      throw new ReachError("INVALID_INPUT", `Name one of the task's open questions: ${open.join(", ")}.`);
    }
    if (task.kind === "run" && !isBreakpoint(chosen)) readVerdict(answer);
    const packed = await blobs.pack(answer, task.work.message_id, MAX_INLINE_ANSWER);
    const pool = poolOfOne(task.owner?.agent_id ?? "");
    const { stored, applied } = await store.apply(known, { type: "answer", questionId: chosen, answer: packed, pool });
    if (applied) return viewOf(this.#context, stored);
    throw conflict(stored, `the question "${chosen}" is no longer open`);
  }
}

const conflict = ({ task }: StoredTask, problem: string): ReachError =>
  new ReachError("CONFLICT", `The task ${task.work.message_id} is ${task.state}, and ${problem}.`);

function stoppingWithParent(origin: Origin): Origin {
  if (!origin.parent) return origin;
  return { ...origin, signal: AbortSignal.any([origin.parent.signal, ...(origin.signal ? [origin.signal] : [])]) };
}

function lending<T>(origin: Origin, wait: (waiter: Origin) => Promise<T>): Promise<T> {
  const parent = parentOf(origin);
  return parent ? wait(stoppingWithParent(origin)).finally(parent.lendSlot()) : wait(origin);
}
