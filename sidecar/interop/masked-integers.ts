import { parseJson } from "../../protocol/json.js";
import { Payload } from "../../protocol/payload.js";

/**
 * The A2A and MCP SDKs read and write with `JSON.parse` and `JSON.stringify`, which round 64-bit integers. So such an
 * integer crosses an SDK as a marked string: masked where bytes come in, and unmasked where they go out.
 * The mark never leaves this process, so no one can write a string that is taken for one.
 */

const MARK = `int${crypto.randomUUID()}:`;
const MASKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const LONG_NUMBER = /\d{16}/;
/** Where the two protocols carry users' values. Elsewhere, as in a schema's `maximum`, an SDK needs a number. */
const VALUE_KEYS = new Set(["arguments", "structuredContent", "content", "data"]);

function mask(value: unknown, isUsers: boolean): unknown {
  if (typeof value === "bigint") return isUsers ? MARK + value : Number(value);
  if (Array.isArray(value)) return value.map((item) => mask(item, isUsers));
  if (typeof value !== "object" || value === null) return value;
  const masked = Object.entries(value).map(([key, item]) => [
    key,
    key.endsWith("Schema") && !isUsers ? round(item) : mask(item, isUsers || VALUE_KEYS.has(key)),
  ]);
  return Object.fromEntries(masked);
}

const round = (schema: unknown): unknown =>
  JSON.parse(JSON.stringify(schema, (_, item) => (typeof item === "bigint" ? Number(item) : item)));

/** A message on its way into an SDK. Text that is not JSON is left for the SDK to refuse. */
export function maskMessage(text: string): string {
  if (!LONG_NUMBER.test(text)) return text;
  try {
    return JSON.stringify(mask(parseJson(text), false));
  } catch {
    return text;
  }
}

/** A message on its way out of an SDK. */
export const unmaskMessage = (text: string): string => (text.includes(MARK) ? text.replace(MASKED, "$1") : text);

export const maskedValueOf = (payload: Payload): unknown =>
  LONG_NUMBER.test(payload.line) ? mask(payload.value, true) : payload.value;

export const payloadOfMasked = (value: unknown, what?: string): Payload =>
  Payload.fromJson(unmaskMessage(JSON.stringify(value ?? null)), what);
