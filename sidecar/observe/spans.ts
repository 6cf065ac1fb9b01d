// A provider makes its own ids, so work takes its ids from its spans. The wire then needs no second set.
import {
  type Attributes,
  context,
  type ProxyTracerProvider,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  type SpanOptions,
  SpanStatusCode,
  TraceFlags,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import type { Work } from "../../protocol/envelope.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { Task } from "../../protocol/task.js";
import { formatTraceparent, readTrace, type TraceContext } from "../../protocol/trace.js";
import type { Job } from "../execution/job.js";

/** Undefined until the process has registered a provider. The API's own stand-in would cost a span for each call. */
function currentTracer(): Tracer | undefined {
  const provider: Partial<ProxyTracerProvider> = trace.getTracerProvider();
  return provider.getDelegateTracer?.("agent-reach");
}

function below(traceId: string, spanId: string, recorded: boolean) {
  const traceFlags = recorded ? TraceFlags.SAMPLED : TraceFlags.NONE;
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags, isRemote: true });
}

const belowWork = (work: Work, spanId: string) => below(work.trace_id, spanId, work.recorded ?? true);

const isRecorded = (span: Span): boolean => (span.spanContext().traceFlags & TraceFlags.SAMPLED) !== 0;

const attributesOf = (work: Work, operation: string, type: string): Attributes => ({
  "messaging.system": "nats",
  "messaging.operation.name": operation,
  "messaging.operation.type": type,
  "messaging.destination.name": work.capability,
  "messaging.message.id": work.message_id,
  "reach.caller": work.source_agent,
  "reach.tenant": work.tenant ?? DEFAULT_TENANT,
  "reach.priority": work.priority,
});

/** An error's text can quote a payload, so only its code leaves the mesh. */
function finish(span: Span | undefined, errorCode?: string): void {
  if (errorCode)
    span?.setAttribute("error.type", errorCode).setStatus({ code: SpanStatusCode.ERROR, message: errorCode });
  span?.end();
}

/** OpenTelemetry spans for work, through whichever provider the process has. */
export class Spans {
  readonly #agent: string;
  /** Work whose trace id nobody has seen yet, so that the provider may choose it. */
  readonly #roots = new WeakSet<Work>();
  readonly #open = new WeakMap<Work | Job, Span>();
  #used = false;

  constructor(agent: string) {
    this.#agent = agent;
  }

  /** Puts new work below the span that is active in the host's code, unless the request names a place for it. */
  place(work: Work, given: TraceContext | undefined): void {
    if (given || !currentTracer()) return;
    const active = trace.getActiveSpan();
    const { traceId, spanId } = active?.spanContext() ?? {};
    if (active && traceId && (work.parent_id === undefined || traceId === work.trace_id)) {
      Object.assign(work, { trace_id: traceId, parent_span_id: spanId, recorded: isRecorded(active) });
    } else if (work.parent_id === undefined) this.#roots.add(work);
  }

  /** Call it before the work's ids are sent or stored. */
  sending(work: Work, operation: "call" | "submit"): void {
    const tracer = currentTracer();
    if (!tracer || this.#open.has(work)) return;
    // A bare trace id has no span, and a provider continues a trace only from one.
    const parent = this.#roots.has(work) ? ROOT_CONTEXT : belowWork(work, work.parent_span_id ?? work.span_id);
    const kind = operation === "call" ? SpanKind.CLIENT : SpanKind.PRODUCER;
    const options = { kind, attributes: attributesOf(work, operation, "send") };
    const span = tracer.startSpan(`${operation} ${work.capability}`, options, parent);
    const { traceId, spanId } = span.spanContext();
    Object.assign(work, { trace_id: traceId, span_id: spanId, recorded: isRecorded(span) });
    this.#used = true;
    this.#open.set(work, span);
  }

  /** Runs an attempt with its span active, so that the handler's own spans nest in it. */
  processing<Result>(job: Job, run: (job: Job) => Result): Result {
    const tracer = currentTracer();
    if (!tracer) return run(job);
    const { work } = job;
    const attributes = {
      ...attributesOf(work, "process", "process"),
      "reach.agent": this.#agent,
      "reach.attempt": job.attempt,
    };
    const options = { kind: job.durable ? SpanKind.CONSUMER : SpanKind.SERVER, attributes };
    const span = tracer.startSpan(`process ${job.capability}`, options, belowWork(work, work.span_id));
    job.spanId = span.spanContext().spanId;
    work.recorded ??= isRecorded(span);
    this.#used = true;
    this.#open.set(job, span);
    return context.with(trace.setSpan(ROOT_CONTEXT, span), run, undefined, job);
  }

  end(subject: Work | Job, errorCode?: string): void {
    if (!this.#used) return;
    finish(this.#open.get(subject), errorCode);
    this.#open.delete(subject);
  }

  /** For a task whose end no attempt shows: a run, or one that expired, was cancelled or lost its agent. */
  settled({ work, kind, state, error, created_at, updated_at }: Task): void {
    const operation = kind ?? "settle";
    const options: SpanOptions = {
      attributes: { ...attributesOf(work, operation, "settle"), "reach.state": state },
      startTime: new Date(Date.now() - (kind ? updated_at - created_at : 0)),
    };
    finish(
      currentTracer()?.startSpan(`${operation} ${work.capability}`, options, belowWork(work, work.span_id)),
      error?.code,
    );
  }

  /** One try of a webhook. `send` gets the traceparent to pass on, and returns what went wrong, if anything. */
  async callback(
    traceparent: string,
    host: string,
    send: (traceparent: string) => Promise<string | undefined>,
  ): Promise<string | undefined> {
    const { traceId, spanId, sampled = true } = readTrace(traceparent) ?? {};
    const tracer = currentTracer();
    if (!tracer || !traceId || !spanId) return send(traceparent);
    const options = { kind: SpanKind.CLIENT, attributes: { "http.request.method": "POST", "server.address": host } };
    const span = tracer.startSpan("callback", options, below(traceId, spanId, sampled));
    const problem = await send(formatTraceparent(traceId, span.spanContext().spanId, isRecorded(span)));
    finish(span, problem && "CALLBACK_FAILED");
    return problem;
  }
}

/** A sidecar outlives the span that is active while it starts, and its own chores do not belong to that span. */
export const outsideAnySpan = <Result>(start: () => Result): Result => context.with(ROOT_CONTEXT, start);
