import { digest } from "./names.js";

/** Where in a trace some work starts. */
export interface TraceContext {
  traceId: string;
  /** The span that caused the work. */
  spanId?: string;
  sampled?: boolean;
}

export const formatTraceparent = (traceId: string, spanId: string, sampled: boolean): string =>
  `00-${traceId}-${spanId}-${sampled ? "01" : "00"}`;

/** A W3C trace id for any text: a UUID loses its dashes, and anything else is hashed. */
export function toTraceId(text: string): string {
  const bare = text.trim().toLowerCase().replaceAll("-", "");
  return /^(?!0+$)[0-9a-f]{32}$/.test(bare) ? bare : digest("trace", text.trim());
}

/** Reads the two headers that continue a trace. As W3C asks, a malformed `traceparent` is ignored. */
export function readTrace(traceparent: string | undefined, traceId?: string): TraceContext | undefined {
  const match = /^(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:-|$)/.exec(
    traceparent?.trim() ?? "",
  );
  if (match?.[1]) return { traceId: match[1], spanId: match[2], sampled: (Number(`0x${match[3]}`) & 1) === 1 };
  return traceId?.trim() ? { traceId: toTraceId(traceId) } : undefined;
}
