import { messageOf, ReachError } from "../../protocol/errors.js";
import { toHeaderValue } from "../../protocol/http-text.js";
import { MAX_PAYLOAD_BYTES, Payload, payloadTooLarge } from "../../protocol/payload.js";
import {
  headerOf,
  type QueryAnswer,
  readQueryAnswer,
  readStream,
  resultOf,
  saysNotStarted,
  statusError,
} from "./http-answers.js";
import type { Receiver, ResponseHeaders, Transfer } from "./http-client.js";
import { Body, type Endpoint } from "./http-endpoint.js";
import type { Attempt } from "./link.js";

const MAX_SENDS = 3;
const NO_HEADERS: ResponseHeaders = {};

export const attemptIsOver = (): ReachError =>
  new ReachError("EXPIRED", "This attempt is over, or the sidecar has restarted. Keep the outcome for query_task.");

export interface Patience {
  /** Between questions about work that stays silent. */
  pollMs: number;
  /** How long an agent that answered 202 may be unreachable, for instance to restart. */
  absenceMs: number;
}

/** Where and how one capability is delivered. */
export interface Target {
  endpoint: Endpoint;
  envelope: boolean;
  control: boolean;
  patience: Patience;
}

/** One attempt on its way through an HTTP agent: the request, then reports and queries until there is an outcome. */
export class Delivery implements Receiver {
  readonly attempt: Attempt;
  readonly #target: Target;
  readonly #reportUrl: string;
  readonly #settle: (outcome: Payload | ReachError) => void;
  #finished = false;
  #transfer: Transfer | undefined;
  #sends = 0;
  #sentAt = 0;
  #status = 0;
  #headers = NO_HEADERS;
  readonly #body = new Body();
  #stream: ((bytes: Buffer) => void) | undefined;
  /** The agent has shown that it has the work. */
  #arrived = false;
  #absentSince: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  #askers: ((error: ReachError) => void)[] | undefined;

  constructor(attempt: Attempt, target: Target, reportUrl: string, settle: (outcome: Payload | ReachError) => void) {
    this.attempt = attempt;
    this.#target = target;
    this.#reportUrl = reportUrl;
    this.#settle = settle;
  }

  start(): void {
    this.attempt.onAbort((reason) => this.#abort(reason));
    if (!this.#finished) this.#send();
  }

  finish(outcome: Payload | ReachError): void {
    if (this.#finished) return;
    this.#finished = true;
    clearTimeout(this.#timer);
    this.#settle(outcome);
    for (const reject of this.#askers ?? []) reject(this.attempt.signal.reason ?? attemptIsOver());
    // An agent that has reported its outcome may still be writing its reply, and would take a close for a cancel.
    const open = this.#transfer;
    if (open) setTimeout(() => open.abort(new Error("The attempt is over")), this.#target.patience.pollMs).unref();
  }

  /** Rejects if the attempt ends first, so that the agent's request is not left open. */
  ask(question: Payload, id: string | undefined): Promise<Payload> {
    return new Promise((resolve, reject) => {
      this.#askers = [...(this.#askers ?? []), reject];
      this.attempt.ask(question, id).then(resolve, reject);
    });
  }

  /** A report came, so the agent is at work and need not be asked yet. */
  heard(): void {
    this.#arrived = true;
    this.#absentSince = undefined;
    this.#timer?.refresh();
  }

  head(status: number, headers: ResponseHeaders): void {
    this.#status = status;
    this.#headers = headers;
    this.#arrived = true;
    if (Number(headers["content-length"]) > MAX_PAYLOAD_BYTES) throw payloadTooLarge(Number(headers["content-length"]));
    if (this.#isResult && headerOf(headers, "content-type")?.toLowerCase().startsWith("text/event-stream")) {
      if (this.#target.control) this.attempt.acknowledge();
      this.#stream = readStream(this.attempt, (outcome) => this.finish(outcome));
    }
  }

  data(chunk: Buffer): void {
    if (this.#stream) this.#stream(chunk);
    else this.#body.add(chunk);
  }

  end(): void {
    this.#transfer = undefined;
    if (this.#finished) return;
    if (this.#stream) {
      // With neither header, the stream's end is the connection's, which a crash causes too.
      if (this.#headers["transfer-encoding"] || this.#headers["content-length"]) this.finish(Payload.NULL);
      else this.#lost("its stream closed with no result event");
    } else if (this.#isResult) this.finish(resultOf(this.#body.bytes, headerOf(this.#headers, "content-type")));
    else if (this.#status === 202 && !saysNotStarted(this.#headers)) {
      this.attempt.acknowledge();
      this.#askIn(this.#target.patience.pollMs);
    } else this.finish(statusError(this.#status, this.#headers, this.#body.bytes));
  }

  fail(error: Error, sent: boolean): void {
    this.#transfer = undefined;
    if (this.#finished) return;
    if (error instanceof ReachError) this.#abort(error);
    else if (!sent) this.#notStarted(messageOf(error) || "connection refused");
    // The status alone says what happened, unless the body was the result.
    else if (this.#status !== 0 && !this.#isResult) this.end();
    else this.#lost(`the connection broke (${error.message})`);
  }

  get #isResult(): boolean {
    return this.#status >= 200 && this.#status < 300 && this.#status !== 202 && !saysNotStarted(this.#headers);
  }

  get #takesControl(): boolean {
    return this.#target.control || this.#status === 202;
  }

  #send(): void {
    const { envelope, input, traceparent, deliveryId, durable } = this.attempt;
    const headers = [
      "idempotency-key",
      toHeaderValue(envelope.idempotency_key),
      "traceparent",
      traceparent,
      "x-trace-id",
      envelope.trace_id,
      "reach-message-id",
      envelope.message_id,
    ];
    let body = input.json;
    if (this.#target.envelope) {
      const more = `"delivery_id":${JSON.stringify(deliveryId)},"durable":${durable},"report_url":"${this.#reportUrl}"`;
      body = `${JSON.stringify(envelope).slice(0, -1)},${more},"payload":${body}}`;
    } else headers.push("reach-report-url", this.#reportUrl);
    this.#sends++;
    this.#sentAt = performance.now();
    this.#transfer = this.#target.endpoint.post(body, headers, this);
  }

  #abort(reason: ReachError): void {
    if (this.#finished) return;
    const open = this.#transfer;
    this.#transfer = undefined;
    this.finish(reason);
    open?.abort(reason);
    if (this.#takesControl && this.#sends > 0) void this.#control("cancel_task", reason);
  }

  #control(action: string, reason?: ReachError) {
    const { messageId: message_id, deliveryId: delivery_id } = this.attempt;
    return this.#target.endpoint.ask({ action, message_id, delivery_id, reason });
  }

  #lost(cause: string): void {
    if (this.#takesControl) void this.#query();
    else this.#unknown(cause);
  }

  #askIn(ms: number): void {
    this.#timer = setTimeout(() => void this.#query(), ms);
  }

  async #query(): Promise<void> {
    this.#timer = undefined;
    const answer = readQueryAnswer(await this.#control("query_task"));
    if (this.#finished) return;
    const { pollMs, absenceMs } = this.#target.patience;
    if (answer === "slow") this.#askIn(pollMs);
    else if (answer === "unclear" && !this.#target.control) {
      // It may have taken the query for work, so it is not asked again. Its report or the timeout ends the attempt.
    } else if (answer === "gone" || answer === "unclear") {
      // Work that was held by its connection dies with its process. Work that was accepted may outlive a restart.
      const limit = this.#status === 202 ? absenceMs : absenceMs / 10;
      this.#absentSince ??= performance.now();
      if (performance.now() - this.#absentSince < limit) this.#askIn(limit / 4);
      else this.#unknown("it no longer answers query_task");
    } else this.#act(answer);
  }

  #act(answer: QueryAnswer): void {
    if (answer.status === "completed") this.finish(answer.result);
    else if (answer.status === "failed") this.finish(answer.error);
    else if (answer.status === "running") {
      this.heard();
      this.attempt.acknowledge();
      this.#askIn(this.#target.patience.pollMs);
    } else if (this.#arrived || this.#mayHaveRestarted(answer.uptimeMs)) this.#unknown("it no longer knows the work");
    else if (this.#sends < MAX_SENDS) this.#send();
    else this.#notStarted(`${MAX_SENDS} requests were lost on the way`);
  }

  /** An agent that did the work and then restarted says `unknown` too. */
  #mayHaveRestarted(uptimeMs: number | undefined): boolean {
    const sinceSent = performance.now() - this.#sentAt;
    if (uptimeMs !== undefined) return uptimeMs < sinceSent;
    return this.#absentSince !== undefined || sinceSent > this.#target.patience.pollMs;
  }

  #notStarted(cause: string): void {
    const detail = `${this.attempt.envelope.target_agent} cannot be reached by its sidecar: ${cause}. Start the agent, or correct its endpoint.`;
    this.finish(new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true }));
  }

  #unknown(cause: string): void {
    const detail = `${this.attempt.envelope.target_agent} may have done the work, but ${cause}.`;
    this.finish(new ReachError("OUTCOME_UNKNOWN", detail));
  }
}
