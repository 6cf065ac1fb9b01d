import { isUtf8 } from "node:buffer";
import { ReachError } from "./errors.js";
import { percentDecode, percentEncode } from "./escape.js";
import { Payload } from "./payload.js";

/** Any text as a header's value. Printable ASCII stays as it is, apart from `%` and outer spaces. */
export const toHeaderValue = (text: string): string => text.replace(/[^ -$&-~]+|^ | $/g, percentEncode);

/** Reverses `toHeaderValue`. Node reads header bytes as Latin-1, but curl and most clients send UTF-8. */
export function fromHeaderValue(value: string): string {
  const bytes = Buffer.from(value, "latin1");
  return percentDecode(isUtf8(bytes) ? bytes.toString() : value);
}

/** The body of a request or a message, as a payload. `what` names it in the error. */
export const payloadFromBody = (bytes: Buffer, what = "The payload"): Payload =>
  Payload.fromJson(textOfBody(bytes, what), what);

export function textOfBody(bytes: Buffer, what: string): string {
  if (isUtf8(bytes)) return bytes.toString();
  throw new ReachError("INVALID_INPUT", `${what} is not UTF-8 text. Send uncompressed JSON in UTF-8.`);
}
