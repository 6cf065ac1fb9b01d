import { LRUCache } from "lru-cache";
import type { StoredTask } from "../../broker/task-store.js";
import { messageOf, ReachError } from "../../protocol/errors.js";
import type { FrameOf } from "../../protocol/frames.js";
import { addressOf, subjects } from "../../protocol/subjects.js";
import { isFinished, outcomeOf, type Task } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { Backlog } from "./backlog.js";

/** A task that this sidecar submitted. Whoever ends it says so, which spares its waiter a subscription and a read. */
export interface Submitted {
  task: Task;
  ended?: FrameOf<"task_ended">;
  /** The packed result, if it completed. */
  result?: string;
}

/** A stretch of waiting on one task. */
export interface Watcher {
  /** Resolves when the task may have changed since the last call, or after `limit`. Throws if the wait is aborted. */
  next(limit: number): Promise<void>;
  /** Says that something has changed. */
  wake(): void;
  stop(): void;
}

/** Notices can be lost, so a waiter also looks again now and then, less often the longer it has waited. */
const FIRST_LOOK = 2000;
const RAREST_LOOK = 30_000;
/** Whoever asks for an outcome later than this reads the record. */
const KEEP_ENDED = 30_000;
const MAX_PUSHED_RESULT = 64 * 1024;

/** How waiters learn that a task has changed. */
export class Watch {
  /** Hears of each task that this sidecar submitted, with the pool that it was sent to. */
  onEnded: (ended: FrameOf<"task_ended">, pool: string | undefined) => void = () => {};
  /** Whether this sidecar's own agent wants tasks handed over directly. */
  isQuick: () => boolean = () => false;

  readonly #context: Context;
  readonly #submitted = new LRUCache<string, Submitted>({
    maxSize: 16 * 1024 * 1024,
    sizeCalculation: ({ result }) => 1024 + (result?.length ?? 0),
  });
  readonly #waiters = new Map<string, Set<() => void>>();

  constructor(context: Context, backlog: Backlog) {
    this.#context = context;
    context.store.listeners.push((stored, previous) => this.#announce(stored, previous));
    context.peers.on("task_ended", (ended, result) => {
      const task = this.#submitted.peek(ended.id)?.task;
      if (task) this.#submitted.set(ended.id, { task, ended, result: result || undefined });
      if (task?.pool) backlog.adjust(task.pool, -1);
      this.onEnded(ended, task?.pool);
      const card = ended.run_ms !== undefined && ended.agent && context.directory.card(ended.agent);
      if (card)
        context.router.observeTask(card, ended.ok === true, ended.run_ms ?? 0, task?.offer ?? task?.work.capability);
      for (const wake of this.#waiters.get(ended.id) ?? []) wake();
    });
    backlog.listeners.push(() => this.#forgetUncollected());
    const wakeAll = () => {
      for (const waiters of this.#waiters.values()) for (const wake of waiters) wake();
    };
    context.broker.on("reconnect", wakeAll);
    context.closed.addEventListener("abort", wakeAll);
  }

  expect(task: Task): void {
    this.#submitted.set(task.work.message_id, { task });
  }

  forget(id: string): void {
    this.#submitted.delete(id);
  }

  submitted(id: string): Submitted | undefined {
    return this.#submitted.peek(id);
  }

  /** Tells a finished task's submitter. */
  notify({ task, body }: StoredTask): void {
    if (!task.notify) return;
    const ok = task.state === "completed";
    const { agent, run_ms, usage } = outcomeOf(task, undefined);
    const ended = {
      v: 1,
      type: "task_ended",
      id: task.work.message_id,
      span_id: task.work.span_id,
      ok,
      agent,
      run_ms,
      quick: (task.owner?.incarnation === this.#context.self.incarnation && this.isQuick()) || undefined,
      usage,
    } as const;
    this.#context.peers.send(task.notify, ended, ok && body && body.length <= MAX_PUSHED_RESULT ? body : "");
  }

  /** With `everyChange` it listens for each new record; without, only for the notice to the submitter. */
  start(id: string, everyChange: boolean, signal: AbortSignal | undefined): Watcher {
    const { broker, closed } = this.#context;
    let changed = false;
    let resume: (() => void) | undefined;
    let look = FIRST_LOOK;
    const wake = () => {
      changed = true;
      resume?.();
    };
    const waiters = this.#waiters.get(id) ?? new Set();
    this.#waiters.set(id, waiters.add(wake));
    const bell = everyChange && !closed.aborted ? broker.listen(subjects.bell(subjects.task(id)), wake) : undefined;
    signal?.addEventListener("abort", wake);
    return {
      next: async (limit) => {
        if (!changed && !signal?.aborted && !closed.aborted) {
          const timer = setTimeout(wake, Math.min(look, limit));
          await new Promise<void>((resolve) => {
            resume = resolve;
          });
          clearTimeout(timer);
          look = Math.min(look * 2, RAREST_LOOK);
        }
        changed = false;
        // Not CANCELLED, which would read as the task's own end.
        if (closed.aborted) throw new ReachError("BROKER_UNAVAILABLE", messageOf(closed.reason));
        if (signal?.aborted) throw stoppedWaiting(id);
      },
      wake,
      stop: () => {
        bell?.unsubscribe();
        signal?.removeEventListener("abort", wake);
        if (waiters.delete(wake) && waiters.size === 0) this.#waiters.delete(id);
      },
    };
  }

  #forgetUncollected(): void {
    const cutoff = this.#context.clock.now() - KEEP_ENDED;
    for (const { task, ended } of [...this.#submitted.values()]) {
      if (ended && task.created_at < cutoff) this.forget(ended.id);
    }
  }

  #announce(stored: StoredTask, previous: Task | undefined): void {
    const { task } = stored;
    if (!previous || isFinished(previous.state)) return;
    if (isFinished(task.state)) this.notify(stored);
    // The owner would find out at its next renewal. This is only sooner.
    const byOwner =
      task.event === "complete" ||
      (task.event === "fail" && previous.owner?.incarnation === this.#context.self.incarnation);
    if (previous.hold !== undefined && previous.hold !== task.hold && previous.owner && !byOwner) {
      this.#context.peers.send(addressOf(previous.owner), { v: 1, type: "task_changed", id: task.work.message_id });
    }
  }
}

const stoppedWaiting = (id: string): ReachError =>
  new ReachError("CANCELLED", `The wait was ended. The task ${id} goes on unless it is cancelled.`);
