import { type ErrorCode, messageOf, ReachError } from "../protocol/errors.js";

/** Thrown by a handler for a failure that another attempt would not mend. It is never retried. */
export class PermanentError extends Error {
  override readonly name: string = "PermanentError";
}

/** Thrown by a handler that failed before it did anything. The work is tried elsewhere, spending no attempt. */
export class NotStartedError extends Error {
  override readonly name: string = "NotStartedError";
}

/** Codes that are as true of a piece of work as of the work nested in it. */
const INHERITED = new Set<ErrorCode>(["DELEGATION_LIMIT", "BUDGET_EXCEEDED", "OUTCOME_UNKNOWN"]);

/** Codes with which a handler may turn down its own caller. From nested work they would blame the wrong party. */
const REFUSALS = new Set<ErrorCode>(["INVALID_INPUT", "FORBIDDEN", "NOT_FOUND", "CONFLICT", "PAYLOAD_TOO_LARGE"]);

/** What a handler's exception means to the mesh. Only a NotStartedError says that the handler did nothing. */
export function failureOf(thrown: unknown): ReachError {
  if (!(thrown instanceof ReachError)) {
    const retryable = !(thrown instanceof PermanentError);
    const notStarted = thrown instanceof NotStartedError;
    return new ReachError("AGENT_ERROR", messageOf(thrown), { cause: thrown, retryable, notStarted });
  }
  const { code, message, retryable, retryAfterMs, traceId } = thrown;
  const options = { cause: thrown, retryable, retryAfterMs };
  const isNested = traceId !== undefined;
  if (INHERITED.has(code) || code === "AGENT_ERROR" || (REFUSALS.has(code) && !isNested)) {
    return new ReachError(code, message, options);
  }
  return new ReachError("AGENT_ERROR", `${isNested ? "Nested work failed with " : ""}${code}: ${message}`, options);
}
