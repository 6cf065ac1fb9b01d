import { z } from "zod";
import { parseInput } from "../protocol/errors.js";
import { type WorkOptions, workOptionsSchema } from "../protocol/options.js";
import type { Payload } from "../protocol/payload.js";
import { readTrace } from "../protocol/trace.js";
import type { Attempt } from "../sidecar/links/link.js";
import type { Origin } from "../sidecar/requests.js";
import { type Duration, functionSchema, type Json, optionsSchema, orMilliseconds, signalSchema } from "./values.js";

export interface RequestOptions {
  /** 1 to 10, where 10 is the most urgent. The names mean 2, 5 and 8. Default 5. */
  priority?: number | "low" | "normal" | "high";
  /** For a call, the whole wait. For a task, one attempt's run. */
  timeout?: Duration;
  /** Repeats work that may have started, even if its capability is not declared idempotent. */
  retries?: number;
  /** The waits before each retry. The last one repeats. */
  backoff?: Duration | Duration[];
  /** One key gives one task, however often it is sent. A call with a key runs as a task. */
  idempotencyKey?: string | number | bigint;
  /** More tags that the agent must offer. */
  requires?: string | string[];
  /** Tags that raise an agent's score. */
  prefers?: string | string[];
  /** Values for the agents' constraints, beside the payload's own fields. */
  attributes?: Record<string, string | number | bigint | boolean>;
  /** The id of the only agent that may take the work. */
  target?: string;
  /** How candidates are scored. */
  profile?: string;
  /** Work with the same session goes to the same agent while it is there. */
  session?: string;
  tenant?: string;
  /** The most that this work and all its nested work may spend, such as `5USD` or `20000tokens`. */
  budget?: string;
  /** Cancels a call. A task that is already stored is not affected. */
  signal?: AbortSignal;
  /** A W3C `traceparent` header, to continue a trace. */
  traceparent?: string;
  /** Any text that names a trace to continue. */
  traceId?: string;
}

export interface CallOptions extends RequestOptions {
  /** Gets the chunks in order. */
  onChunk?: (chunk: Json, attempt: number) => void;
  /** Called when a retry has made the chunks so far void: discard those. */
  onRestart?: (attempt: number) => void;
}

export interface SubmitOptions extends RequestOptions {
  /** How long the task may wait to start, after any `delay`. Default 24h. */
  ttl?: Duration;
  delay?: Duration;
  /** A URL that gets the outcome as a signed webhook. */
  callback?: string;
}

/** `timeout`, `delay`, `budget`, `idempotencyKey` and `callback` are the whole run's. The rest are its steps' defaults. */
export interface RunOptions extends SubmitOptions {
  /** The run pauses before each of these steps, until `resume()`. */
  breakBefore?: string | string[];
}

export const breakBeforeSchema = z.preprocess((given) => [given ?? []].flat(), z.array(z.string()));

const { idempotency_key: idempotencyKey, ...work } = workOptionsSchema.shape;

const requestSchema = optionsSchema({
  ...work,
  idempotencyKey,
  timeout: orMilliseconds(work.timeout),
  ttl: orMilliseconds(work.ttl),
  delay: orMilliseconds(work.delay),
  backoff: orMilliseconds(work.backoff),
  signal: signalSchema,
  traceparent: z.string(),
  traceId: z.string(),
  onChunk: functionSchema<NonNullable<CallOptions["onChunk"]>>(),
  onRestart: functionSchema<NonNullable<CallOptions["onRestart"]>>(),
});

export interface Request {
  options: WorkOptions | undefined;
  origin: Origin | undefined;
}

const PLAIN: Request = { options: undefined, origin: undefined };

/** Splits a user's options into those of the work and those that say where it comes from. */
export function readRequest(given: CallOptions | SubmitOptions | undefined, parent: Attempt | undefined): Request {
  if (given === undefined) return parent ? { options: undefined, origin: { parent } } : PLAIN;
  const parsed = parseInput(requestSchema, given, "The options");
  const { idempotencyKey, signal, traceparent, traceId, onChunk, onRestart, ...options } = parsed;
  return {
    options: idempotencyKey === undefined ? options : { ...options, idempotency_key: idempotencyKey },
    origin: {
      parent,
      signal,
      trace: readTrace(traceparent, traceId),
      onChunk: onChunk && ((chunk: Payload, attempt: number) => onChunk(chunk.value, attempt)),
      onRestart,
    },
  };
}
