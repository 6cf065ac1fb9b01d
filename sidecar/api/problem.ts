import { STATUS_CODES } from "node:http";
import type { ReachError } from "../../protocol/errors.js";

/** An error as an RFC 9457 problem document. */
export function problemOf(error: ReachError, status = error.httpStatus): string {
  return JSON.stringify({
    type: "about:blank",
    title: STATUS_CODES[status],
    status,
    ...error.toJSON(),
    trace_id: error.traceId,
  });
}
