import { fitsDouble, isLargeInteger, parseWith } from "../../protocol/json.js";
import { Payload } from "../../protocol/payload.js";

/**
 * The A2A and MCP SDKs read and write with `JSON.parse` and `JSON.stringify`, which round 64-bit integers and long
 * decimals. So such a number crosses an SDK as a marked string: masked where bytes come in, and unmasked where they go out.
 * The mark never leaves this process, so no one can write a string that is taken for one.
 */

const MARK = `int${crypto.randomUUID()}:`;
const MASKED = new RegExp(`"${MARK}([\\d.eE+-]+)"`, "g");
const MAY_BE_ROUNDED = /[\d.]{16}|\d[eE][+-]?\d{3}[\s,\]}]/;
/** Where the two protocols carry users' values. Elsewhere, as in a schema's `maximum`, an SDK needs a number. */
const VALUE_KEYS = new Set(["arguments", "structuredContent", "content", "data"]);

const parseMasked = (text: string): unknown =>
  parseWith(text, (number) => (isLargeInteger(number) || !fitsDouble(number) ? MARK + number : undefined));

/** Turns what is masked outside users' values into numbers after all. */
function round(value: unknown, inSchema: boolean): unknown {
  if (typeof value === "string") return value.startsWith(MARK) ? Number(value.slice(MARK.length)) : value;
  if (typeof value !== "object" || value === null) return value;
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) {
    if (inSchema || !VALUE_KEYS.has(key)) members[key] = round(members[key], inSchema || key.endsWith("Schema"));
  }
  return members;
}

/** A message on its way into an SDK that takes values. */
export const parseMessage = (text: string): unknown => round(parseMasked(text), false);

/** The same for one that takes text. Text that is not JSON is left for the SDK to refuse. */
export function maskMessage(text: string): string {
  if (!MAY_BE_ROUNDED.test(text)) return text;
  try {
    return JSON.stringify(parseMessage(text));
  } catch {
    return text;
  }
}

/** A message on its way out of an SDK. */
export const unmaskMessage = (text: string): string => (text.includes(MARK) ? text.replace(MASKED, "$1") : text);

export const maskedValueOf = (payload: Payload): unknown => parseMasked(payload.json);

export const payloadOfMasked = (value: unknown, what?: string): Payload =>
  Payload.fromWritten(unmaskMessage(JSON.stringify(value ?? null)), what);
