import { z } from "zod";
import type { Logger } from "../broker/log.js";
import type { Envelope } from "../protocol/envelope.js";
import { parseInput } from "../protocol/errors.js";
import { Payload } from "../protocol/payload.js";
import { usageReportSchema } from "../protocol/usage.js";
import type { Attempt } from "../sidecar/links/link.js";
import type { Backend } from "./backend.js";
import { Requests } from "./requests.js";
import { type Json, optionsSchema } from "./values.js";

export interface UsageReport {
  /** Default: the sum of the next two. */
  tokens?: number;
  inputTokens?: number;
  outputTokens?: number;
  cost?: number;
  /** A three-letter code. Default USD. */
  currency?: string;
}

const { input_tokens, output_tokens, ...amounts } = usageReportSchema.in.shape;
const usageSchema = optionsSchema({ ...amounts, inputTokens: input_tokens, outputTokens: output_tokens });
const askSchema = optionsSchema({ id: z.string().min(1) });

/**
 * A handler's second argument. One is made for every call, so each member is a getter that does its work on first
 * use. The functions are bound, so they can be destructured.
 */
export class Context {
  readonly #attempt: Attempt;
  readonly #backend: Backend;

  constructor(attempt: Attempt, backend: Backend) {
    this.#attempt = attempt;
    this.#backend = backend;
  }

  /** Aborts on cancel, timeout, preemption or a lost lease. Its reason is a ReachError. */
  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get envelope(): Envelope {
    return this.#attempt.envelope;
  }

  /** The W3C header that continues this trace in a request to another service. */
  get traceparent(): string {
    return this.#attempt.traceparent;
  }

  /** A pino logger whose lines carry the trace id. */
  get log(): Logger {
    return this.#attempt.log;
  }

  /** A nested call. It inherits the trace, priority, tenant and remaining time. */
  get call(): Requests["call"] {
    return Requests.prototype.call.bind(this.#nested());
  }

  get stream(): Requests["stream"] {
    return Requests.prototype.stream.bind(this.#nested());
  }

  get broadcast(): Requests["broadcast"] {
    return Requests.prototype.broadcast.bind(this.#nested());
  }

  /** A nested task. It inherits the trace, priority and tenant, and is cancelled with this work. */
  get submit(): Requests["submit"] {
    return Requests.prototype.submit.bind(this.#nested());
  }

  /** A nested run of a workflow. It inherits what a nested task does. */
  get run(): Requests["run"] {
    return Requests.prototype.run.bind(this.#nested());
  }

  /** A handle on any task. Waiting on it lends this handler's slot to nested work. */
  get task(): Requests["task"] {
    return Requests.prototype.task.bind(this.#nested());
  }

  /** Sends a chunk ahead of the result. Chunks keep their order whether or not this is awaited. */
  get emit(): (chunk: unknown) => Promise<void> {
    return (chunk) => mayBeIgnored(this.#attempt.emit(Payload.fromValue(chunk, "The chunk")));
  }

  /** Pauses a task until a person answers. The answer is recorded, so a later attempt gets it at once. */
  get ask(): <Answer = Json>(question: unknown, options?: { id?: string }) => Promise<Answer> {
    const ask = async <Answer>(question: unknown, options = {}) => {
      const { id } = parseInput(askSchema, options, "The options of ctx.ask");
      const answer = await this.#attempt.ask(Payload.fromValue(question, "The question"), id);
      return answer.value as Answer;
    };
    // A cancel rejects every open question at once, and the handler may be awaiting only the first.
    return (question, options) => mayBeIgnored(ask(question, options));
  }

  /** Adds to what this work has spent. */
  get usage(): (report: UsageReport) => Promise<void> {
    return (report) => {
      const { inputTokens, outputTokens, ...rest } = parseInput(usageSchema, report, "The usage");
      const usage = usageReportSchema.parse({ ...rest, input_tokens: inputTokens, output_tokens: outputTokens });
      return mayBeIgnored(this.#attempt.reportUsage(usage));
    };
  }

  #nested(): Requests {
    return new Requests(this.#backend, this.#attempt);
  }
}

/** Handlers often do not await these, and a rejection after a cancel must not then end the process. */
function mayBeIgnored<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => undefined);
  return promise;
}
