import type { StoredTask } from "../../broker/task-store.js";
import { ReachError } from "../../protocol/errors.js";
import { isFinished } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { CallResult, Origin, TaskEvent } from "../requests.js";
import { callerOf, openTask } from "./records.js";
import { viewOf } from "./view.js";
import type { Watch } from "./watch.js";

/** Records that change nothing a reader sees. */
const QUIET_EVENTS = new Set(["progress", "share", "promote", "carry"]);

/** Waiting for tasks and following them, through any sidecar. */
export class TaskReader {
  readonly #context: Context;
  readonly #watch: Watch;

  constructor(context: Context, watch: Watch) {
    this.#context = context;
    this.#watch = watch;
  }

  /** The latest record once the task has finished, or after `ms`. */
  async wait(id: string, ms: number, origin: Origin): Promise<StoredTask> {
    const deadline = performance.now() + ms;
    const watcher = this.#watch.start(id, !this.#isAwaitingNotice(id), origin.signal);
    try {
      for (let answered = false; ; await watcher.next(deadline - performance.now())) {
        const stored = await openTask(this.#context, id, origin).catch((error: unknown) => {
          // A wait that has begun outlasts an outage of the broker.
          const passing = error instanceof ReachError && error.code === "BROKER_UNAVAILABLE";
          if (!passing || !answered || performance.now() >= deadline) throw error;
        });
        if (!stored) continue;
        answered = true;
        const actualId = stored.task.work.message_id;
        if (isFinished(stored.task.state) || performance.now() >= deadline) return stored;
        if (actualId !== id) return await this.wait(actualId, deadline - performance.now(), origin);
        await this.#promote(stored, origin);
      }
    } finally {
      watcher.stop();
    }
  }

  async result(id: string, origin: Origin): Promise<CallResult> {
    const { blobs } = this.#context;
    if (this.#isAwaitingNotice(id)) {
      const watcher = this.#watch.start(id, false, origin.signal);
      await watcher.next(Infinity).finally(watcher.stop);
    }
    const { task: own, ended, result: pushed } = this.#watch.submitted(id) ?? {};
    if (own?.work.source_agent === callerOf(this.#context, origin) && ended && pushed !== undefined) {
      this.#watch.forget(id);
      const { trace_id: traceId } = own.work;
      const result = await blobs.unpack(pushed);
      return { result, agent: ended.agent ?? "", messageId: id, traceId, sampled: true, usage: ended.usage };
    }
    const { task, body = "null" } = await this.wait(id, Infinity, origin);
    const { message_id: messageId, trace_id: traceId } = task.work;
    if (task.state === "completed") {
      const agent = task.owner?.agent_id ?? "";
      return { result: await blobs.unpack(body), agent, messageId, traceId, sampled: true, usage: task.usage };
    }
    const { code = "INTERNAL", detail = `The task is ${task.state}.`, retryable } = task.error ?? {};
    const error = new ReachError(code, detail, { retryable });
    error.traceId = traceId;
    throw error;
  }

  /** Every state and chunk after the event `after`. An event's id is its record's sequence and its place there. */
  async *events(given: string, after: string | undefined, origin: Origin): AsyncGenerator<TaskEvent> {
    const { store, blobs } = this.#context;
    const [afterSeq, afterIndex] = parseEventId(after);
    const latest = await openTask(this.#context, given, origin);
    const id = latest.task.work.message_id;
    if (afterSeq > latest.seq) throw notAnEventId(after);
    await this.#promote(latest, origin);
    const watcher = this.#watch.start(id, true, origin.signal);
    try {
      for (let seq = Math.max(afterSeq - 1, 0); ; ) {
        let finished = false;
        for await (const stored of store.history(id, seq)) {
          const { task, body } = stored;
          seq = stored.seq;
          finished = isFinished(task.state);
          const isNew = (index: number) => seq > afterSeq || index > afterIndex;
          if (isNew(0) && !QUIET_EVENTS.has(task.event)) {
            yield { id: `${seq}-0`, type: "state", task: await viewOf(this.#context, stored) };
          }
          const chunks = task.event === "progress" && body ? body.split("\n") : [];
          for (const [at, chunk] of chunks.entries()) {
            if (!isNew(at + 1)) continue;
            yield { id: `${seq}-${at + 1}`, type: "chunk", attempt: task.attempt, chunk: await blobs.unpack(chunk) };
          }
        }
        if (seq >= latest.seq && finished) return;
        // History may come from a replica that has not yet stored what the leader announced.
        await watcher.next(seq < latest.seq || this.#context.settings.replicas > 1 ? 100 : Infinity);
      }
    } finally {
      watcher.stop();
    }
  }

  /** A handler may wait for a task that someone else queued for its own, full agent. */
  async #promote(stored: StoredTask, origin: Origin): Promise<void> {
    if (origin.parent) await this.#context.store.apply(stored, { type: "promote" });
  }

  #isAwaitingNotice(id: string): boolean {
    const submitted = this.#watch.submitted(id);
    return submitted !== undefined && submitted.ended === undefined;
  }
}

function parseEventId(id: string | undefined): [seq: number, index: number] {
  if (!id) return [0, 0];
  const match = /^(\d{1,15})-(\d{1,9})$/.exec(id);
  if (match) return [Number(match[1]), Number(match[2])];
  throw notAnEventId(id);
}

const notAnEventId = (id: string | undefined): ReachError =>
  new ReachError("INVALID_INPUT", `"${id}" is not an event id of this task. Resume with the id of an earlier event.`);
