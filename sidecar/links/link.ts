import type { Logger } from "../../broker/log.js";
import type { Envelope } from "../../protocol/envelope.js";
import type { ReachError } from "../../protocol/errors.js";
import type { Payload } from "../../protocol/payload.js";
import type { Usage } from "../../protocol/usage.js";

/** One attempt at one call or task, as a link sees it. */
export interface Attempt {
  readonly messageId: string;
  /** The offered tag that the request matched. */
  readonly capability: string;
  readonly input: Payload;
  /** Built on first use, as are `signal` and `log`. */
  readonly envelope: Envelope;
  /** Aborts on cancel, timeout, preemption or a lost lease. Its reason is a ReachError. */
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly traceparent: string;
  /** True for a stored task. */
  readonly durable: boolean;
  /** Differs for each delivery that should enter a handler, including one after preemption. */
  readonly deliveryId: string;
  /** What an earlier attempt of this task passed to `remember`. */
  readonly memo: string | undefined;
  /** The work may not be started again: pick up what `memo` names, or fail with OUTCOME_UNKNOWN. */
  readonly resumeOnly?: boolean;

  /** Cheaper than a listener on `signal`. */
  onAbort(listener: (reason: ReachError) => void): void;
  /** The agent has the work and will report later. */
  acknowledge(): void;
  /** Resolves once the chunk is on its way; chunks keep their order whether or not this is awaited. */
  emit(chunk: Payload): Promise<void>;
  /** Pauses a task until a person answers. Rejects in a call. */
  ask(question: Payload, id?: string): Promise<Payload>;
  /** Resolves once the usage is recorded. */
  reportUsage(usage: Usage): Promise<void>;
  /** Stores a short text with the task for later attempts, such as a remote task's id. */
  remember(memo: string): Promise<void>;
}

/** What an agent says when asked about work whose result went missing. */
export type AgentReport =
  | { status: "unknown" | "running" }
  | { status: "completed"; result: Payload }
  | { status: "failed"; error: ReachError };

/** How a sidecar reaches its agent. */
export interface Link {
  /**
   * Runs one attempt. A ReachError says how it failed: `notStarted` (try elsewhere, spending no attempt; with the code
   * AGENT_UNAVAILABLE the agent also counts as down until `probe` passes), `retryable` (repeated only for
   * idempotent work), the code OUTCOME_UNKNOWN (no one can say), or none of these (failed for good).
   * Anything else thrown is a retryable AGENT_ERROR.
   */
  run(attempt: Attempt): Payload | Promise<Payload>;
  /** It honours `resumeOnly`, so it may be given a task whose owner was lost although the task cannot be repeated. */
  readonly resumes?: boolean;
  /** Whether the agent is there. Left out by a link that cannot be down. */
  probe?(): Promise<boolean>;
  /** Asks about work that an earlier run of this sidecar delivered. Left out if the agent cannot say. */
  query?(messageId: string, work: { capability: string; acknowledged: boolean }): Promise<AgentReport>;
  close?(): Promise<void>;
}
