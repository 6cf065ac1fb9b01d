import { z } from "zod";
import { durationSchema } from "../protocol/duration.js";
import { parseInput } from "../protocol/errors.js";
import { Payload } from "../protocol/payload.js";
import type { Attempt } from "../sidecar/links/link.js";
import type { Origin } from "../sidecar/requests.js";
import { type Backend, valueOfOutcome } from "./backend.js";
import { plainRun, type Run } from "./run-view.js";
import { plainTask, type Task, type TaskEvent } from "./task-view.js";
import { type Duration, type Json, optionsSchema, orMilliseconds, signalSchema } from "./values.js";

export interface WaitOptions {
  /** Ends the wait. The task goes on. */
  signal?: AbortSignal;
}

export interface SubmittedTask<Result = Json> extends TaskHandle<Result> {
  readonly traceId: string;
}

const waitSchema = optionsSchema({ signal: signalSchema });
const eventsSchema = optionsSchema({ signal: signalSchema, after: z.string() });
const statusSchema = optionsSchema({ input: z.boolean() });
const waitTimeSchema = orMilliseconds(durationSchema);

/** One stored task. The handle holds nothing but its id, so any process can make one with `mesh.task(id)`. */
export class TaskHandle<Result = Json> {
  readonly id: string;
  /** Known to the submitter. Others find it in `status()`. */
  readonly traceId: string | undefined;
  /** True if the idempotency key had been used before, so that this is the first task with that key. */
  readonly duplicate: boolean;
  readonly #backend: Backend;
  readonly #parent: Attempt | undefined;

  constructor(backend: Backend, id: string, parent: Attempt | undefined, traceId?: string, duplicate = false) {
    this.#backend = backend;
    this.#parent = parent;
    this.id = id;
    this.traceId = traceId;
    this.duplicate = duplicate;
  }

  /** @internal */
  static submitted<Result>(
    backend: Backend,
    receipt: { id: string; trace_id: string; duplicate?: boolean },
    parent: Attempt | undefined,
  ): SubmittedTask<Result> {
    return new TaskHandle(backend, receipt.id, parent, receipt.trace_id, receipt.duplicate) as SubmittedTask<Result>;
  }

  /** Waits for the task to finish. Rejects with its error if it failed, expired or was cancelled. */
  async result(options?: WaitOptions): Promise<Result> {
    return valueOfOutcome(await this.#backend.tasks.result(this.id, this.#origin(options)));
  }

  /** The task as it is now. Its input is left out unless asked for. */
  async status(options: { input?: boolean } = {}): Promise<Task<Result>> {
    const wanted = parseInput(statusSchema, options, "The options");
    return plainTask(await this.#backend.tasks.get(this.id, this.#origin(), wanted));
  }

  /** The task once it has finished, or as it is after `duration`. A failed task does not make this reject. */
  async wait(duration: Duration = Infinity, options?: WaitOptions): Promise<Task<Result>> {
    const ms = duration === Infinity ? duration : parseInput(waitTimeSchema, duration, "The time to wait");
    return plainTask(await this.#backend.tasks.wait(this.id, ms, this.#origin(options)));
  }

  /** Changes of state and chunks, from the start or from `after` an event's id, until the task has finished. */
  async *events(options: WaitOptions & { after?: string } = {}): AsyncGenerator<TaskEvent<Result>, void> {
    const { after, signal } = parseInput(eventsSchema, options, "The options");
    for await (const event of this.#backend.tasks.events(this.id, after, { parent: this.#parent, signal })) {
      yield event.type === "state" ? { ...event, task: plainTask(event.task) } : { ...event, chunk: event.chunk.value };
    }
  }

  /** Stops the task and all work nested in it. */
  async cancel(): Promise<Task<Result>> {
    return plainTask(await this.#backend.tasks.cancel(this.id, this.#origin()));
  }

  /** Queues a task that did not complete again, with the same id and idempotency key. */
  async retry(): Promise<Task<Result>> {
    return plainTask(await this.#backend.tasks.retry(this.id, this.#origin()));
  }

  /** Submits the same input as a new task, with a new id and key. */
  async replay(): Promise<SubmittedTask<Result>> {
    return TaskHandle.submitted(this.#backend, await this.#backend.tasks.replay(this.id, this.#origin()), this.#parent);
  }

  /** Answers a question that the handler put with `ctx.ask`. The id is needed only if several are open. */
  async answer(value: unknown, questionId?: string): Promise<Task<Result>> {
    const answer = Payload.fromValue(value, "The answer");
    return plainTask(await this.#backend.tasks.answer(this.id, questionId, answer, this.#origin()));
  }

  /** For a workflow's run: its input, and each step's state and result. */
  async inspect(): Promise<Run<Result>> {
    return plainRun(await this.#backend.runs.inspect(this.id, this.#origin()));
  }

  /** For a workflow's run: passes the breakpoint before `step`, or all that it waits at. */
  async resume(step?: string): Promise<Task<Result>> {
    return plainTask(await this.#backend.runs.resume(this.id, step, this.#origin()));
  }

  #origin(options?: WaitOptions): Origin {
    return { parent: this.#parent, signal: options && parseInput(waitSchema, options, "The options").signal };
  }
}
