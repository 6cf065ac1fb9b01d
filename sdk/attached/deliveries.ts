import { LRUCache } from "lru-cache";
import { ReachError } from "../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES, type Payload } from "../../protocol/payload.js";
import type { AgentReport, Link } from "../../sidecar/links/link.js";
import { lostWhilePaused, type RemoteAttempt } from "./remote-attempt.js";

export type Ending = Payload | ReachError;

interface Running {
  attempt: RemoteAttempt;
  ending: Promise<Ending>;
}

const KEPT_MS = 15 * 60_000;
const ENTRY_BYTES = 400;

const keptEndings = () =>
  new LRUCache<string, Ending>({
    ttl: KEPT_MS,
    maxSize: MAX_PAYLOAD_BYTES * 1.5,
    sizeCalculation: (ending) => ENTRY_BYTES + (ending instanceof ReachError ? ending.message : ending.line).length,
  });

/** The SDK's own door: a delivery enters its handler once, however often it arrives, and its ending is kept. */
export class Deliveries {
  readonly #link: Link;
  readonly #running = new Map<string, Running>();
  /** Apart, so that a flood of calls cannot push out the ending of a task. */
  readonly #ended = { tasks: keptEndings(), calls: keptEndings() };
  /** For a restarted sidecar, which knows only a task's id. */
  readonly #latestOfTask = new LRUCache<string, string>({ maxSize: 250_000, sizeCalculation: () => 1 });
  #stopping = false;

  constructor(link: Link) {
    this.#link = link;
  }

  take(attempt: RemoteAttempt): Promise<Ending> | Ending {
    const { deliveryId, durable } = attempt;
    const known = this.#running.get(deliveryId)?.ending ?? this.#endingOf(deliveryId);
    if (known) return known;
    if (this.#stopping) return new ReachError("AGENT_UNAVAILABLE", "The agent is stopping.", { notStarted: true });
    if (durable) this.#latestOfTask.set(attempt.messageId, deliveryId);
    const ending = this.#run(attempt).then((result) => {
      this.#running.delete(deliveryId);
      // What did not start may be delivered again.
      if (!(result instanceof ReachError && result.notStarted)) {
        this.#ended[durable ? "tasks" : "calls"].set(deliveryId, result);
      }
      return result;
    });
    this.#running.set(deliveryId, { attempt, ending });
    return ending;
  }

  cancel(messageId: string, deliveryId: string | undefined, reason: ReachError): void {
    const id = deliveryId ?? this.#latestOfTask.get(messageId);
    if (id === undefined) return;
    const running = this.#running.get(id);
    if (running) running.attempt.abort(reason);
    // The cancel may have overtaken the work, which must then not start.
    else if (!this.#endingOf(id)) this.#ended.calls.set(id, reason);
  }

  query(messageId: string, deliveryId: string | undefined): AgentReport {
    const id = deliveryId ?? this.#latestOfTask.get(messageId) ?? "";
    if (this.#running.has(id)) return { status: "running" };
    const ending = this.#endingOf(id);
    if (!ending) return { status: "unknown" };
    return ending instanceof ReachError ? { status: "failed", error: ending } : { status: "completed", result: ending };
  }

  /** Takes nothing new, and resolves once everything in hand has ended, by force after `graceMs`. */
  async stop(graceMs: number): Promise<void> {
    this.#stopping = true;
    const deadline = performance.now() + graceMs;
    const sweep = () => {
      for (const { attempt } of this.#running.values()) {
        if (attempt.paused) attempt.abort(lostWhilePaused("The agent stopped"));
        else if (performance.now() >= deadline) attempt.abort(interrupted());
      }
    };
    const timer = setInterval(sweep, 20);
    await Promise.all([...this.#running.values()].map(({ ending }) => ending));
    clearInterval(timer);
  }

  #endingOf(deliveryId: string): Ending | undefined {
    return this.#ended.tasks.get(deliveryId) ?? this.#ended.calls.get(deliveryId);
  }

  /** An abort ends the attempt at once, whether or not the handler heeds it. */
  #run(attempt: RemoteAttempt): Promise<Ending> {
    return new Promise((resolve) => {
      attempt.onAbort(resolve);
      void Promise.resolve()
        .then(() => this.#link.run(attempt))
        .catch((thrown) => ReachError.from(thrown, "AGENT_ERROR"))
        .then((ending) => attempt.reported.then(() => resolve(ending)));
    });
  }
}

const interrupted = () =>
  new ReachError("OUTCOME_UNKNOWN", "The agent stopped before the work had finished. Give it a longer grace period.");
