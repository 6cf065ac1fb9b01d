import type { FastifyReply } from "fastify";
import { messageOf, ReachError } from "../../../protocol/errors.js";
import { payloadTooLarge } from "../../../protocol/payload.js";
import type { CallResult } from "../../requests.js";
import { problemOf } from "../problem.js";
import { resultHeaders } from "../result-headers.js";

const JSON_TYPE = "application/json; charset=utf-8";
/** How long a client may leave an answer unread. */
export const SLOW_READER_MS = 120_000;
/** Shorter answers fit in the socket's buffers, so they hold nothing here. */
const BUFFERED_LENGTH = 16_384;

function send(reply: FastifyReply, type: string, body: string | Buffer): FastifyReply {
  if (body.length > BUFFERED_LENGTH) reply.raw.setTimeout(SLOW_READER_MS);
  return reply.header("content-type", type).send(body);
}

/** Sends JSON text as it is. */
export const sendJson = (reply: FastifyReply, json: string): FastifyReply => send(reply, JSON_TYPE, json);

export function sendResult(reply: FastifyReply, outcome: CallResult): FastifyReply {
  reply.headers(resultHeaders(outcome));
  const raw = outcome.result.raw;
  if (!raw) return sendJson(reply, outcome.result.line);
  // An agent's bytes must never run as a page of this origin.
  reply.headers({ "content-security-policy": "sandbox", "x-content-type-options": "nosniff" });
  return send(reply, raw.contentType, raw.bytes);
}

/** Gives Fastify's own refusals our codes. */
export function toReachError(thrown: unknown): ReachError {
  const status = thrown instanceof Error && "statusCode" in thrown ? Number(thrown.statusCode) : 500;
  if (status === 413) return payloadTooLarge();
  if (status >= 500) return ReachError.from(thrown);
  return new ReachError("INVALID_INPUT", `The request cannot be read: ${messageOf(thrown)}. See /openapi.json.`);
}

export function sendProblem(reply: FastifyReply, error: ReachError): FastifyReply {
  const retryAfterMs = error.retryAfterMs ?? (error.code === "BUSY" ? 1000 : undefined);
  if (retryAfterMs !== undefined) reply.header("retry-after", Math.ceil(retryAfterMs / 1000));
  if (error.traceId) reply.header("reach-trace-id", error.traceId);
  if (error.code === "UNAUTHORIZED") reply.header("www-authenticate", "Bearer");
  // Closing on a client that is still sending would reset it before it reads why. The rest of its body is discarded.
  reply.removeHeader("connection");
  return send(reply.code(error.httpStatus), "application/problem+json; charset=utf-8", problemOf(error));
}
