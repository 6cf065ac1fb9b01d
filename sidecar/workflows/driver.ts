import { setImmediate as nextTurn } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { recordWrite, type StoredTask } from "../../broker/task-store.js";
import { ReachError } from "../../protocol/errors.js";
import { digest } from "../../protocol/names.js";
import { addressOf } from "../../protocol/subjects.js";
import { isFinished, isRunning, outcomeOf } from "../../protocol/task.js";
import { type Advance, advanceSchema } from "../../protocol/workflow/log.js";
import type { Unit } from "../../protocol/workflow/run-state.js";
import type { Ending } from "../../protocol/workflow/turn.js";
import type { Committer, Draft, HandedResult } from "./committer.js";
import type { Run, RunLog } from "./run-log.js";
import type { RunParts } from "./runs.js";
import { logResult, MAX_CACHED_RESULTS } from "./step-results.js";
import { endingFrom, endingOf } from "./steps.js";

interface Request {
  advance: Advance;
  resolve: () => void;
  reject: (error: unknown) => void;
}

const MAX_CACHED_LENGTH = 128 * 1024 * 1024;
const MAX_CONFLICTS = 100;
const CANCELS_AT_ONCE = 200;
const RECALL_PATIENCE = 100;
const POLL = { soonest: 200, latest: 30_000 };

/** Applies advances to runs: for each run one turn at a time, with all the advances in hand. */
export class Driver {
  readonly #parts: RunParts;
  readonly #log: RunLog;
  readonly #committer: Committer;
  readonly #queues = new Map<string, Request[]>();
  /** The advances that no chore has stored, because the step's result is not stored yet either. */
  readonly #handed = new WeakMap<Advance, HandedResult>();
  readonly #runs = new LRUCache<string, { run: Run }>({
    maxSize: MAX_CACHED_LENGTH,
    sizeCalculation: ({ run }) => Math.min(run.weight + run.results.size, MAX_CACHED_LENGTH / 2),
  });

  constructor(parts: RunParts, log: RunLog, committer: Committer) {
    this.#parts = parts;
    this.#log = log;
    this.#committer = committer;
  }

  /** Resolves once what follows from the advance is stored. */
  advance(advance: Advance): Promise<void> {
    return new Promise((resolve, reject) => {
      const queue = this.#queues.get(advance.run);
      if (queue) queue.push({ advance, resolve, reject });
      else void this.#drive(advance.run, [{ advance, resolve, reject }], nextTurn());
    });
  }

  /** Stores a handed step's last record together with what follows from it. Gives its sequence, if that could be done. */
  async takeResult(record: StoredTask): Promise<number | undefined> {
    const outcome = { ...outcomeOf(record.task, undefined), result: record.body };
    const advance = { ...advanceSchema.parse(record.task.on_end), outcome };
    const result: HandedResult = { write: recordWrite(record) };
    this.#handed.set(advance, result);
    await this.advance(advance);
    return result.seq;
  }

  /** Keeps a new run in memory. Its first advances wait for its first commit, whose answer they can overtake. */
  adopt(run: Run, commit: Promise<boolean>): Promise<boolean> {
    if (this.#queues.has(run.id)) return commit;
    const kept = commit.then((stored) => stored && this.#keep(run)).catch(() => undefined);
    void this.#drive(run.id, [], kept);
    return commit;
  }

  /** The sidecar that this one leaves the run to, after both have tried to write it. */
  leadOf(id: string): string | undefined {
    return this.#runs.peek(id)?.run.lead;
  }

  takeLead(id: string): void {
    const run = this.#runs.peek(id)?.run;
    if (run) run.lead = undefined;
  }

  async #drive(id: string, queue: Request[], ready: Promise<unknown>): Promise<void> {
    this.#queues.set(id, queue);
    await ready;
    while (queue.length > 0) {
      const batch = queue.splice(0);
      try {
        const left = await this.#apply(
          id,
          batch.map(({ advance }) => advance),
        );
        for (const request of batch) {
          if (left.has(request.advance)) queue.push(request);
          else request.resolve();
        }
      } catch (error) {
        // The commit may have been stored or not, so what is in memory cannot be trusted.
        this.#runs.delete(id);
        for (const { reject } of batch) reject(error);
      }
    }
    this.#queues.delete(id);
  }

  /** Returns the advances that did not fit into the commit. */
  async #apply(id: string, advances: Advance[]): Promise<Set<Advance>> {
    const { address } = this.#parts.context;
    let run = this.#runs.get(id)?.run;
    // Only a step's end can be applied to what is in memory unread: the compare-and-set then proves it current.
    let isFresh = !run || advances.some(({ task }) => !task);
    for (let conflicts = 0; conflicts < MAX_CONFLICTS; isFresh = true) {
      if (isFresh) run = await this.#log.read(id, run);
      if (!run) return new Set();
      if (conflicts > 0 && run.writer !== undefined && run.writer < address) run.lead = run.writer;
      const draft = this.#committer.begin(run);
      const { left, unfinished, unknown } = await this.#takeEnds(run, draft, advances);
      if (isFresh || !unknown) {
        await this.#committer.decide(run, draft);
        const changed = draft.turn.events.length > 0;
        if (changed ? await this.#committer.commit(run, draft) : isFresh) {
          run.state.journal.keep();
          this.#keep(run);
          await Promise.all([
            this.#stopSteps(run),
            ...unfinished.map(([advance, task]) => this.#lookLater(advance, task)),
          ]);
          for (const advance of advances) if (!left.has(advance)) this.#learn(advance);
          return left;
        }
        if (changed) conflicts++;
        // A result may be what lost, so its owner must store it in the usual way.
        if (changed) advances = advances.filter((advance) => !this.#handed.has(advance));
      }
      run.state.journal.rollBack();
      run.results.clear();
    }
    throw new ReachError("CONFLICT", `The run ${id} could not be advanced: other writes kept coming first.`);
  }

  async #takeEnds(run: Run, { turn, results }: Draft, advances: Advance[]) {
    const { context } = this.#parts;
    const left = new Set<Advance>();
    const unfinished: [Advance, StoredTask][] = [];
    let unknown = false;
    for (const advance of advances) {
      const { task: ref, outcome } = advance;
      if (!ref) continue;
      if (!turn.awaiting(ref)) unknown = true;
      else if (turn.isFull) left.add(advance);
      else if (outcome && !ref.shared && (outcome.result !== undefined || outcome.state !== "completed")) {
        const result = outcome.result && logResult(run.results, ref.id, outcome.result);
        turn.end(ref, endingOf({ ...outcome, result }));
        const handed = this.#handed.get(advance);
        if (handed) results.push(handed);
      } else {
        const stored = await context.store.read(ref.id);
        if (!stored) turn.end(ref, failure("NOT_FOUND", "Its task has passed the mesh's retention. Retry the run."));
        else if (isFinished(stored.task.state)) turn.end(ref, await endingFrom(context, run, ref, stored));
        else if (run.state.head.phase === "stopping" && stored.task.work.parent_id !== run.id) {
          turn.end(ref, failure("CANCELLED", "The run stopped. Its task belongs to another submitter, and goes on."));
        } else if (advance.poll) unfinished.push([advance, stored]);
      }
    }
    return { left, unfinished, unknown };
  }

  #keep(run: Run): void {
    const { results, state } = run;
    // What a list's items share would have to be fetched again for each of them.
    if (results.size > MAX_CACHED_RESULTS && ![...state.active].some((unit) => unit.of.step.forEach)) results.clear();
    if (state.head.phase === "ended") this.#runs.delete(run.id);
    // A new wrapper, because the cache weighs a value only once.
    else this.#runs.set(run.id, { run });
  }

  /** It happens before the advance is acknowledged, so a sidecar that dies here leaves it to the next. */
  async #stopSteps(run: Run): Promise<void> {
    const { context, chores } = this.#parts;
    const { head, active } = run.state;
    if (head.phase !== "stopping" || run.stopped === head.round) return;
    const reason = `Its run ${run.id} ${head.stop?.state === "failed" ? "failed" : "was cancelled"}.`;
    const cancel = async ({ id, index, of }: Unit) => {
      const stored = await context.store.read(id);
      if (stored?.task.work.parent_id === run.id) await this.#cancel(stored, reason);
      else
        await chores.plan({ chore: { v: 1, kind: "advance", run: run.id, task: { step: of.step.name, index, id } } });
    };
    for (const units = [...active]; units.length > 0; ) await Promise.all(units.splice(-CANCELS_AT_ONCE).map(cancel));
    run.stopped = head.round;
  }

  /** A handed step may have finished, with its result waiting at a driver. Once cancelled, it is never compensated. */
  async #cancel(stored: StoredTask, reason: string): Promise<void> {
    const { peers, store } = this.#parts.context;
    const { handed, owner, state, work } = stored.task;
    if (handed && owner && isRunning(state)) {
      await peers.ask(addressOf(owner), { v: 1, type: "step_recall", n: 0, id: work.message_id }, "", RECALL_PATIENCE);
    }
    await store.apply(stored, { type: "cancel", reason });
  }

  /** Less often the longer the task has taken. */
  #lookLater(advance: Advance, { task }: StoredTask): Promise<void> {
    const now = this.#parts.context.clock.now();
    const at = Math.round(now + Math.min(Math.max((now - task.created_at) / 4, POLL.soonest), POLL.latest));
    const name = `poll-${digest(advance.run, advance.task?.step ?? "", advance.task?.index ?? 0)}`;
    return this.#parts.chores.plan({ chore: advance, timer: { name, at } });
  }

  /** Routing learns from steps as it does from the tasks that this sidecar submits. */
  #learn(advance: Advance): void {
    const { outcome } = advance;
    if (!outcome) return;
    const { pool, agent, capability, run_ms, state } = outcome;
    this.#committer.handover.learn(outcome, this.#handed.has(advance));
    const { directory, router } = this.#parts.context;
    if (pool) this.#parts.services.backlog.adjust(pool, -1);
    const card = agent === undefined ? undefined : directory.card(agent);
    if (card && run_ms !== undefined) router.observeTask(card, state === "completed", run_ms, capability);
  }
}

const failure = (code: "NOT_FOUND" | "CANCELLED", detail: string): Ending => ({
  error: { code, detail, retryable: false },
});
