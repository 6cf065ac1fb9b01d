import { setImmediate as nextTurn } from "node:timers/promises";
import { z } from "zod";
import type { Logger } from "../../broker/log.js";
import type { Envelope } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { Payload } from "../../protocol/payload.js";
import type { Usage } from "../../protocol/usage.js";
import type { Attempt } from "../../sidecar/links/link.js";
import { discard, type HttpClient, type Response } from "./http-client.js";
import { asOutcome, queryOf } from "./wire.js";

export const deliverySchema = z.object({
  v: z.literal(1),
  type: z.literal("task_request"),
  message_id: z.string(),
  trace_id: z.string(),
  parent_id: z.string().nullable(),
  source_agent: z.string(),
  target_agent: z.string(),
  capability: z.string(),
  priority: z.number(),
  expires_at: z.string(),
  idempotency_key: z.string(),
  attempt: z.number(),
  tenant: z.string(),
  path: z.array(z.string()),
  delivery_id: z.string(),
  durable: z.boolean(),
  report_url: z.url(),
  payload: z.custom<Payload>((given) => given instanceof Payload),
});
export type Delivery = z.output<typeof deliverySchema>;

const BATCH_LENGTH = 64 * 1024;

interface Batch {
  lines: string[];
  length: number;
  sent: Promise<void>;
}

/** The sidecar that sent the work has gone, or has given the attempt up. */
const isOrphaned = (error: unknown): boolean =>
  error instanceof ReachError && ["AGENT_UNAVAILABLE", "OUTCOME_UNKNOWN", "EXPIRED"].includes(error.code);

/** An attempt that the sidecar beside this process delivered. What the handler says goes to its `report_url`. */
export class RemoteAttempt implements Attempt {
  readonly messageId: string;
  readonly capability: string;
  readonly input: Payload;
  readonly envelope: Envelope;
  readonly traceparent: string;
  readonly durable: boolean;
  readonly deliveryId: string;
  readonly memo = undefined;
  readonly #reportPath: string;
  readonly #http: HttpClient;
  readonly #agentLog: Logger;
  readonly #controller = new AbortController();
  #log: Logger | undefined;
  #reported: Promise<unknown> = Promise.resolve();
  #batch: Batch | undefined;
  #openQuestions = 0;

  constructor(delivery: Delivery, traceparent: string, http: HttpClient, log: Logger) {
    const { payload, report_url, delivery_id, durable, ...envelope } = delivery;
    this.messageId = envelope.message_id;
    this.capability = envelope.capability;
    this.input = payload;
    this.envelope = envelope;
    this.traceparent = traceparent;
    this.durable = durable;
    this.deliveryId = delivery_id;
    this.#reportPath = new URL(report_url).pathname;
    this.#http = http;
    this.#agentLog = log;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get log(): Logger {
    this.#log ??= this.#agentLog.child({ trace_id: this.envelope.trace_id, message_id: this.messageId });
    return this.#log;
  }

  /** It waits for a person, which no grace period can cover. */
  get paused(): boolean {
    return this.#openQuestions > 0;
  }

  /** Resolves once the chunks and usage reported so far have been sent. */
  get reported(): Promise<unknown> {
    return this.#reported;
  }

  abort(reason: ReachError): void {
    this.#controller.abort(reason);
  }

  onAbort(listener: (reason: ReachError) => void): void {
    this.signal.addEventListener("abort", () => listener(this.signal.reason));
  }

  /** Nothing to do: the request stays open until the handler ends. */
  acknowledge(): void {}

  async remember(): Promise<void> {
    throw new ReachError("INTERNAL", "Only a link inside the sidecar can store a memo.");
  }

  emit(chunk: Payload): Promise<void> {
    const { json } = chunk;
    const open = this.#batch;
    const fits = open !== undefined && open.length + json.length <= BATCH_LENGTH;
    const batch = fits ? open : this.#openBatch();
    batch.lines.push(json);
    batch.length += json.length;
    // As with an embedded sidecar, a handler waits only when it has got well ahead.
    return (open && !fits) || batch.length > BATCH_LENGTH ? batch.sent : Promise.resolve();
  }

  /** The chunks that come in one turn, or while a request is on its way, share the next request. */
  #openBatch(): Batch {
    const lines: string[] = [];
    const close = async () => {
      await nextTurn();
      if (this.#batch?.lines === lines) this.#batch = undefined;
      return lines.join("\n");
    };
    const sent = this.#inOrder("/emit", close, "application/x-ndjson");
    // The handler may have gone on, and must not complete with a gap in its chunks.
    this.#batch = { lines, length: 0, sent: sent.catch((error: unknown) => this.abort(ReachError.from(error))) };
    return this.#batch;
  }

  reportUsage({ tokens, input_tokens, output_tokens, ...money }: Usage): Promise<void> {
    const [currency, cost] = Object.entries(money)[0] ?? [];
    return this.#inOrder("/usage", () => JSON.stringify({ tokens, input_tokens, output_tokens, cost, currency }));
  }

  async ask(question: Payload, id?: string): Promise<Payload> {
    this.#openQuestions++;
    try {
      await this.#reported;
      return (await this.#post(`/ask${queryOf({ id })}`, question.json, asOutcome, this.signal)).result;
    } catch (error) {
      if (isOrphaned(error)) this.abort(lostWhilePaused("The sidecar went away"));
      throw this.signal.aborted ? this.signal.reason : error;
    } finally {
      this.#openQuestions--;
    }
  }

  /** For an outcome whose request has closed. If this fails too, the sidecar will ask. */
  async reportOutcome(outcome: Payload | ReachError): Promise<void> {
    const [verb, body] =
      outcome instanceof ReachError ? ["/fail", JSON.stringify(outcome)] : ["/complete", outcome.json];
    await this.#post(verb, body, discard).catch((err) => this.log.debug({ err }, "the outcome waits for a query"));
  }

  #inOrder(verb: string, takeBody: () => string | Promise<string>, type = "application/json"): Promise<void> {
    const sent = this.#reported.then(async () => {
      const body = await takeBody();
      if (this.signal.aborted) return;
      try {
        const headers = { "content-type": type };
        await this.#http.once({ method: "POST", path: this.#reportPath + verb, headers, body }, discard);
      } catch (err) {
        // The work goes on without its sidecar, whose successor collects the outcome.
        if (!isOrphaned(err)) throw err;
        this.log.warn({ err }, `the sidecar did not take ${verb}`);
      }
    });
    this.#reported = sent.catch(() => undefined);
    return sent;
  }

  #post<T>(verb: string, body: string, read: (response: Response) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#http.once({ method: "POST", path: this.#reportPath + verb, body, signal }, read);
  }
}

/** The handler has run up to its question, so this must not count as work that never started. */
export const lostWhilePaused = (what: string): ReachError =>
  new ReachError(
    "OUTCOME_UNKNOWN",
    `${what} while the handler waited for an answer. The answers are kept for a retry.`,
  );
