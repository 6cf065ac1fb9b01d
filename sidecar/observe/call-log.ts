import type { CallDelivery, CallEvent, RanEvent, SentEvent } from "../../protocol/call-events.js";
import type { Work } from "../../protocol/envelope.js";
import type { ErrorInfo, ReachError } from "../../protocol/errors.js";
import { subjects } from "../../protocol/subjects.js";
import type { Usage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import type { Job } from "../execution/job.js";
import { PerSecond } from "../per-second.js";
import type { Route } from "../routing/router.js";
import { Ticker } from "../ticker.js";

/** Work that lasts this long is published while it runs, so that it shows even if its process dies. */
const SHOW_OPEN_AFTER = 50;
const TROUBLES_PER_SECOND = 200;
const MAX_DETAIL = 1000;
const MAX_DELIVERIES = 50;

type LogHost = Pick<Context, "broker" | "self" | "clock" | "directory">;

function brief(error: ReachError): ErrorInfo {
  const info = error.toJSON();
  if (info.detail.length <= MAX_DETAIL) return info;
  return { ...info, detail: `${info.detail.slice(0, MAX_DETAIL).replace(/[\ud800-\udbff]$/, "")}…` };
}

/** What a call's sender has seen of it. Times are given on `performance.now()`. */
export class CallNote {
  readonly event: SentEvent;
  /** How often it was sent, or passed over an agent that did not answer a probe. */
  deliveries = 0;
  readonly #host: LogHost;
  readonly #log: CallLog;
  readonly #timeout: number | undefined;

  constructor(host: LogHost, log: CallLog, work: Work, startedAt: number, timeout: number | undefined) {
    this.#host = host;
    this.#log = log;
    this.#timeout = timeout;
    this.event = { v: 1, type: "sent", work, started_at: host.clock.at(startedAt), deliveries: [] };
  }

  sent({ card, capability, reason }: Route, attempt: number, at: number, deadline: number): CallDelivery {
    const { clock, directory } = this.#host;
    const { event } = this;
    const timeout: CallDelivery["timeout"] =
      this.#timeout === undefined
        ? directory.timeoutFor(card.pool, capability)
        : { ms: this.#timeout, layer: "request" };
    const delivery = { agent: card.agent_id, attempt, reason, timeout, started_at: clock.at(at) };
    if (++this.deliveries > MAX_DELIVERIES) event.deliveries.pop();
    event.deliveries.push(delivery);
    event.expires_at = clock.at(deadline);
    this.#log.changed(this);
    return delivery;
  }

  /** An unsampled call has no note until it fails, so this may be the first news of the delivery. */
  failed(route: Route, attempt: number, sentAt: number, deadline: number, error: ReachError): void {
    const last = this.event.deliveries.at(-1);
    const delivery = last && !last.error ? last : this.sent(route, attempt, sentAt, deadline);
    delivery.ended_at = this.#host.clock.at(performance.now());
    delivery.error = brief(error);
    this.#log.changed(this);
  }
}

/** Publishes the journeys of calls: all of a sampled trace, and under a limit of their own, failures and retries. */
export class CallLog {
  readonly #host: LogHost;
  readonly #open = new Set<CallNote | Job>();
  readonly #ticker = new Ticker(SHOW_OPEN_AFTER, () => this.#showOpen());
  readonly #troubles = new PerSecond(TROUBLES_PER_SECOND);
  readonly #ended: CallEvent[] = [];

  constructor(host: LogHost) {
    this.#host = host;
  }

  note(work: Work, startedAt: number, timeout: number | undefined): CallNote {
    return new CallNote(this.#host, this, work, startedAt, timeout);
  }

  changed(open: CallNote | Job): void {
    if (!(open instanceof CallNote ? open.event : open).work.sampled) return;
    this.#open.add(open);
    this.#ticker.wake();
  }

  ended(note: CallNote, error: ReachError | undefined, usage: Usage | undefined): void {
    this.#open.delete(note);
    const { event } = note;
    if (!event.work.sampled && !this.#troubles.admits()) return;
    const ended_at = this.#host.clock.at(performance.now());
    const last = event.deliveries.at(-1);
    if (last && !last.error) Object.assign(last, { ended_at, error: error && brief(error) });
    const ended = { ...event, ended_at, error: error && brief(error), usage };
    // A result goes to the caller first, to spare it a write to the socket. A failure may end the caller's process.
    if (error) this.#publish(ended);
    else if (this.#ended.push(ended) === 1) setImmediate(() => this.#publishEnded());
  }

  ran(job: Job, error: ReachError | undefined): void {
    if (job.work.sampled) this.#open.delete(job);
    else if ((!error && job.attempt === 1) || !this.#troubles.admits()) return;
    const ended_at = this.#host.clock.at(job.endedAt ?? job.startedAt);
    this.#publish({ ...this.#describe(job), ended_at, error: error && brief(error) });
  }

  close(): void {
    this.#ticker.stop();
    this.#publishEnded();
  }

  #publishEnded(): void {
    for (const event of this.#ended.splice(0)) this.#publish(event);
  }

  #showOpen(): boolean {
    for (const open of this.#open) this.#publish(open instanceof CallNote ? open.event : this.#describe(open));
    this.#open.clear();
    return false;
  }

  #describe({ work, attempt, spanId, startedAt, deadline }: Job): RanEvent {
    const { clock, self } = this.#host;
    const times = { started_at: clock.at(startedAt), expires_at: clock.at(deadline) };
    return { v: 1, type: "ran", work, agent: self.agent_id, attempt, span_id: spanId, ...times };
  }

  #publish(event: CallEvent): void {
    // A call that failed before it found an agent may have had no deadline yet.
    const expires_at = Number.isFinite(event.expires_at) ? event.expires_at : undefined;
    this.#host.broker.publish(subjects.trace(event.work.trace_id), JSON.stringify({ ...event, expires_at }));
  }
}
