import type { Logger } from "../../broker/log.js";
import { randomId } from "../../broker/random-id.js";
import type { Capability } from "../../protocol/card.js";
import type { Envelope, Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import { Payload } from "../../protocol/payload.js";
import { isNested } from "../../protocol/task.js";
import { formatTraceparent } from "../../protocol/trace.js";
import type { Usage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import type { Attempt } from "../links/link.js";
import type { Executor } from "./executor.js";

export type Outcome = Payload | ReachError;

export const cannotResume = (): ReachError =>
  new ReachError("OUTCOME_UNKNOWN", "The agent that had the task was lost, and no other can resume it.");

/** One attempt at a call or a task, from its wait for a slot to its outcome. */
export abstract class Job implements Attempt {
  abstract readonly durable: boolean;
  readonly work: Work;
  readonly offer: Capability;
  readonly nested: boolean;
  input = Payload.NULL;
  attempt = 1;
  memo: string | undefined;
  resumeOnly = false;

  /** Kept by the executor. `preparing` has a slot but has not reached the agent. */
  phase: "waiting" | "preparing" | "running" | "paused" | "released" = "waiting";
  /** These times are on `performance.now()`. */
  deadline = Infinity;
  startedAt = 0;
  endedAt: number | undefined;
  pausedAt: number | undefined;
  pausedFor = 0;
  /** Children that the handler is waiting for. */
  awaitedChildren = 0;
  /** It must not share the agent with other tasks. */
  solo = false;
  /** Its priority, less a half if it must let queued tasks of the same priority go first. */
  rank: number;

  protected readonly context: Context;
  protected readonly executor: Executor;
  #abortReason: ReachError | undefined;
  #abortListeners: Set<(reason: ReachError) => void> | undefined;
  #controller: AbortController | undefined;
  #envelope: Envelope | undefined;
  #log: Logger | undefined;
  #spanId: string | undefined;

  constructor(context: Context, executor: Executor, work: Work, offer: Capability) {
    this.context = context;
    this.executor = executor;
    this.work = work;
    this.offer = offer;
    this.rank = work.priority;
    this.nested = isNested(work);
  }

  /** It has a slot: get ready, then call `executor.execute`. */
  abstract begin(): void;
  /** Called once, with how it ended. */
  abstract report(outcome: Outcome): void;
  abstract acknowledge(): void;
  abstract emit(chunk: Payload): Promise<void>;
  abstract ask(question: Payload, id?: string): Promise<Payload>;
  abstract remember(memo: string): Promise<void>;
  protected abstract addUsage(usage: Usage): void;

  get messageId(): string {
    return this.work.message_id;
  }

  get capability(): string {
    return this.offer.name;
  }

  get spanId(): string {
    this.#spanId ??= randomId(16);
    return this.#spanId;
  }

  set spanId(id: string) {
    this.#spanId = id;
  }

  /** How long the agent worked on an ended job. Waiting for a person does not count. */
  get runTime(): number {
    return (this.pausedAt ?? this.endedAt ?? this.startedAt) - this.startedAt - this.pausedFor;
  }

  get deliveryId(): string {
    return `${this.messageId}.${this.spanId}`;
  }

  get traceparent(): string {
    return formatTraceparent(this.work.trace_id, this.spanId, this.work.recorded ?? this.work.sampled);
  }

  get envelope(): Envelope {
    const { work } = this;
    this.#envelope ??= {
      v: 1,
      type: "task_request",
      message_id: work.message_id,
      trace_id: work.trace_id,
      parent_id: work.parent_id ?? null,
      source_agent: work.source_agent,
      target_agent: this.context.self.agent_id,
      capability: this.capability,
      priority: work.priority,
      expires_at: new Date(Date.now() + this.deadline - performance.now()).toISOString(),
      idempotency_key: work.idempotency_key ?? work.message_id,
      attempt: this.attempt,
      tenant: work.tenant ?? DEFAULT_TENANT,
      path: work.path ?? [],
    };
    return this.#envelope;
  }

  get log(): Logger {
    const { trace_id, message_id } = this.work;
    this.#log ??= this.context.log.child({ trace_id, message_id, capability: this.capability });
    return this.#log;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      const controller = new AbortController();
      this.#controller = controller;
      this.onAbort((reason) => controller.abort(reason));
    }
    return this.#controller.signal;
  }

  get abortReason(): ReachError | undefined {
    return this.#abortReason;
  }

  onAbort(listener: (reason: ReachError) => void): void {
    if (this.#abortReason) listener(this.#abortReason);
    else {
      this.#abortListeners ??= new Set();
      this.#abortListeners.add(listener);
    }
  }

  offAbort(listener: (reason: ReachError) => void): void {
    this.#abortListeners?.delete(listener);
  }

  /** Tells the handler and its children to stop. To end a job, use `executor.abort`. */
  interrupt(reason: ReachError): void {
    this.#abortReason = reason;
    for (const listener of this.#abortListeners ?? []) listener(reason);
    this.#abortListeners = undefined;
  }

  /** A result that breaks the capability's output schema is a failure. */
  checkResult(result: Payload): Outcome {
    try {
      this.context.directory.checkOutput(this.offer, result);
      return result;
    } catch (error) {
      return ReachError.from(error, "AGENT_ERROR");
    }
  }

  reportUsage(usage: Usage): Promise<void> {
    this.addUsage(usage);
    return this.context.ledger.record(this, usage);
  }

  /** Lends the slot to nested work until the returned function is called, so that a full agent can wait on itself. */
  lendSlot(): () => void {
    this.executor.lend(this, 1);
    return () => this.executor.lend(this, -1);
  }
}
