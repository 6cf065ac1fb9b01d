import { createParser } from "eventsource-parser";
import { z } from "zod";
import { ERROR_CODES, type ErrorCode, parseInput, ReachError } from "../../protocol/errors.js";
import { payloadFromBody } from "../../protocol/http-text.js";
import { memberOf } from "../../protocol/members.js";
import { MAX_PAYLOAD_BYTES, Payload, payloadTooLarge } from "../../protocol/payload.js";
import { usageReportSchema } from "../../protocol/usage.js";
import type { ResponseHeaders } from "./http-client.js";
import type { Answer } from "./http-endpoint.js";
import type { AgentReport, Attempt } from "./link.js";

// What an agent's answers mean. A failure must be recorded however it is worded, so these schemas refuse nothing.

const lenient = <T>(schema: z.ZodType<T>) => schema.optional().catch(undefined);

const errorObjectSchema = z
  .object({
    detail: lenient(z.string()),
    message: lenient(z.string()),
    error: lenient(z.string()),
    // Only the mesh preempts. From an agent, the code would run its work again and again, spending no attempt.
    code: lenient(z.enum(ERROR_CODES).exclude(["PREEMPTED"])),
    /** Marks a problem document, which the agent got for a request of its own. */
    title: lenient(z.string()),
    retryable: lenient(z.boolean()),
    not_started: lenient(z.boolean()),
    retry_after_ms: lenient(z.number().min(0)),
  })
  .catch({});

const queryAnswerSchema = z.object({
  status: z.enum(["unknown", "running", "completed", "failed"]),
  uptime_ms: lenient(z.number()),
});

/** Undefined where `read` refuses its input. */
function orNothing(read: () => Payload): Payload | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof ReachError && error.code === "INVALID_INPUT") return undefined;
    throw error;
  }
}

export const jsonOrText = (text: string): Payload => orNothing(() => Payload.fromJson(text)) ?? Payload.fromValue(text);

export const headerOf = (headers: ResponseHeaders, name: string): string | undefined => {
  const value = headers[name];
  return Array.isArray(value) ? value[0] : value;
};

/** Frameworks label any string as text and curl labels it as a form, so an object or list is JSON under those too. */
export function resultOf(bytes: Buffer, contentType: string | undefined): Payload {
  if (bytes.length === 0) return Payload.NULL;
  const labelled =
    !contentType || /^application\/(?:[\w.-]+\+)?json\s*(?:;|$)|x-www-form-urlencoded/i.test(contentType);
  const mayBeJson =
    labelled || (/^text\/(?:plain|html)/i.test(contentType) && /^\s*[{[]/.test(bytes.toString("latin1", 0, 64)));
  const json = mayBeJson ? orNothing(() => payloadFromBody(bytes)) : undefined;
  return json ?? Payload.fromBytes(bytes, contentType ?? "text/plain; charset=utf-8");
}

function describe(failure: Payload) {
  const fields = errorObjectSchema.parse(failure.value);
  const whole = typeof failure.value === "string" ? failure.value : failure.json;
  const detail = fields.detail ?? fields.message ?? fields.error ?? (failure.value === null ? "" : whole);
  return { ...fields, detail: detail.trim() || "It gave no reason." };
}

/** From a report, an `error` event or the answer to a query. */
export function reportedError(failure: Payload, saysNotStarted = false): ReachError {
  const { code, title, detail, retryable, not_started, retry_after_ms: retryAfterMs } = describe(failure);
  const notStarted = (not_started && title === undefined) || saysNotStarted;
  return new ReachError(code ?? (notStarted ? "BUSY" : "AGENT_ERROR"), detail, { retryable, notStarted, retryAfterMs });
}

export const saysNotStarted = (headers: ResponseHeaders): boolean =>
  headerOf(headers, "reach-not-started")?.toLowerCase() === "true";

/** `not_started` in the body is ignored: an agent may be passing on the error of a call that it made. */
export function statusError(status: number, headers: ResponseHeaders, bytes: Buffer): ReachError {
  const said = describe(jsonOrText(bytes.toString("utf8", 0, 65_536)));
  const notStarted = saysNotStarted(headers);
  const mayPass = status === 408 || status === 429 || status >= 500;
  let code: ErrorCode = status >= 400 && !mayPass ? "INVALID_INPUT" : "AGENT_ERROR";
  if (notStarted) code = "BUSY";
  const redirect = `Redirects are not followed. Set its endpoint to ${headerOf(headers, "location") ?? "the final URL"}.`;
  const detail = said.code
    ? said.detail
    : `The agent answered ${status}: ${status >= 300 && status < 400 ? redirect : said.detail}`;
  return new ReachError(said.code ?? code, detail, {
    retryable: notStarted || (said.retryable ?? mayPass),
    notStarted,
    retryAfterMs: said.retry_after_ms ?? retryAfterOf(headerOf(headers, "retry-after")),
  });
}

function retryAfterOf(header: string | undefined): number | undefined {
  if (!header) return undefined;
  const ms = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isFinite(ms) ? Math.max(0, ms) : undefined;
}

export type QueryAnswer = AgentReport & { uptimeMs?: number };

/** `unclear`: whatever answered does not speak the control protocol. */
export function readQueryAnswer(answer: Answer): QueryAnswer | "slow" | "gone" | "unclear" {
  if (typeof answer === "string") return answer;
  const body = answer.status === 200 ? orNothing(() => payloadFromBody(answer.bytes)) : undefined;
  const parsed = queryAnswerSchema.safeParse(body?.value).data;
  if (!body || !parsed) return "unclear";
  if (parsed.status === "completed") return { status: "completed", result: memberOf(body, "result") };
  if (parsed.status === "failed") return { status: "failed", error: reportedError(memberOf(body, "error")) };
  return { status: parsed.status, uptimeMs: parsed.uptime_ms };
}

/** Returns the function that takes a streamed reply's bytes. It throws if the stream cannot be used. */
export function readStream(attempt: Attempt, finish: (outcome: Payload | ReachError) => void): (bytes: Buffer) => void {
  const decoder = new TextDecoder();
  let finished = false;
  const end = (outcome: Payload | ReachError) => {
    finished = true;
    finish(outcome);
  };
  const fail = (error: unknown) => end(ReachError.from(error));
  const parser = createParser({
    maxBufferSize: MAX_PAYLOAD_BYTES,
    onError(error) {
      if (error.type === "max-buffer-size-exceeded") throw payloadTooLarge();
    },
    onEvent({ event = "chunk", data }) {
      if (finished) return;
      if (event === "result") end(jsonOrText(data));
      else if (event === "error") end(reportedError(jsonOrText(data)));
      else if (event === "usage") {
        attempt.reportUsage(parseInput(usageReportSchema, jsonOrText(data).value, "The agent's usage")).catch(fail);
      } else if (data === "[DONE]") end(Payload.NULL);
      else if (event !== "ping") attempt.emit(jsonOrText(data)).catch(fail);
    },
  });
  return (bytes) => parser.feed(decoder.decode(bytes, { stream: true }));
}
