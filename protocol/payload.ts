import { messageOf, ReachError } from "./errors.js";
import { mayOverflow, parseJson, stringifyJson } from "./json.js";
import { nestsDeeperThan } from "./json-text.js";

export const MAX_PAYLOAD_BYTES = 64 * 1024 * 1024;
export const MAX_NESTING = 128;

const UNPARSED = Symbol("unparsed");

/** Whether a packed payload is the name of an object, not the payload itself. */
export const isBlob = (packed: string): boolean => packed[0] === "@";

export function payloadTooLarge(bytes?: number): ReachError {
  return new ReachError(
    "PAYLOAD_TOO_LARGE",
    `The payload is ${bytes === undefined ? "" : `${bytes} bytes, `}over the limit of 64 MiB. Store the content elsewhere and send a reference to it.`,
  );
}

/**
 * An input, result or chunk. It is kept as the text that it arrived in, so that no hop can change a value.
 * `line` is that text on one line: JSON, or `=<content type>,<base64>` for a result that is not JSON.
 */
export class Payload {
  static readonly NULL = new Payload("null");

  readonly line: string;
  #value: unknown;

  private constructor(line: string, value: unknown = UNPARSED) {
    this.line = line;
    this.#value = value;
  }

  /** For a line that a sidecar has already checked. */
  static fromLine(line: string): Payload {
    return new Payload(line);
  }

  /** For JSON from outside. Blank text means null. `what` names it in the error. */
  static fromJson(text: string, what = "The payload"): Payload {
    const trimmed = text.trim();
    if (trimmed === "") return Payload.NULL;
    checkLimits(trimmed, what);
    try {
      // Most hops never read the value, so the exact one is left until one does.
      const rounded: unknown = JSON.parse(trimmed);
      // In valid JSON a line break can only be spacing.
      return new Payload(trimmed.replaceAll("\n", " "), mayOverflow(trimmed) ? UNPARSED : rounded);
    } catch (error) {
      throw new ReachError(
        "INVALID_INPUT",
        `${what} is not valid JSON: ${messageOf(error)}. Send JSON, such as {"text":"hello"}.`,
      );
    }
  }

  static fromValue(value: unknown, what = "The payload"): Payload {
    let text: string;
    try {
      text = stringifyJson(value);
    } catch (error) {
      throw new ReachError("INVALID_INPUT", `${what} cannot be written as JSON: ${messageOf(error)}`);
    }
    return Payload.fromWritten(text, what);
  }

  /** For JSON that this process has just written on one line. */
  static fromWritten(text: string, what = "The payload"): Payload {
    checkLimits(text, what);
    return new Payload(text);
  }

  /** For a value that `parseJson` gave and that nothing else holds, which then need not be parsed again. */
  static fromParsed(value: unknown): Payload {
    return new Payload(Payload.fromValue(value).line, value ?? null);
  }

  static fromBytes(bytes: Uint8Array, contentType: string): Payload {
    if (bytes.length > MAX_PAYLOAD_BYTES) throw payloadTooLarge(bytes.length);
    return new Payload(`=${encodeURIComponent(contentType)},${Buffer.from(bytes).toString("base64")}`);
  }

  /** The bytes and type of a payload that is not JSON. */
  get raw(): { contentType: string; bytes: Buffer } | undefined {
    if (this.line[0] !== "=") return undefined;
    const comma = this.line.indexOf(",");
    const contentType = decodeURIComponent(this.line.slice(1, comma));
    return { contentType, bytes: Buffer.from(this.line.slice(comma + 1), "base64") };
  }

  /** Always JSON: plain text becomes a string, and other bytes `{content_type, base64}`. */
  get json(): string {
    const raw = this.raw;
    if (!raw) return this.line;
    const { contentType, bytes } = raw;
    const isText = /^text\/[^;]+(;\s*charset="?utf-8"?)?$/i.test(contentType);
    return JSON.stringify(isText ? bytes.toString() : { content_type: contentType, base64: bytes.toString("base64") });
  }

  /** The value, if it is a string. Anything else is not parsed. */
  get text(): string | undefined {
    return this.json[0] === '"' ? String(this.value) : undefined;
  }

  get value(): unknown {
    if (this.#value === UNPARSED) this.#value = parseJson(this.json);
    return this.#value;
  }
}

/** Writes `fields` as a JSON object, with the text of any Payload among them spliced in unchanged. */
export function stringifyWithPayloads(fields: object): string {
  const members: string[] = [];
  for (const [key, value] of Object.entries(fields)) {
    if (value !== undefined) members.push(`"${key}":${value instanceof Payload ? value.json : stringifyJson(value)}`);
  }
  return `{${members.join(",")}}`;
}

function checkLimits(json: string, what: string): void {
  // A UTF-16 unit is at most three bytes, so most texts need no count.
  if (json.length * 3 > MAX_PAYLOAD_BYTES && Buffer.byteLength(json) > MAX_PAYLOAD_BYTES) {
    throw payloadTooLarge(Buffer.byteLength(json));
  }
  const opened = countUpTo(json, "{", MAX_NESTING) + countUpTo(json, "[", MAX_NESTING);
  if (opened >= MAX_NESTING && nestsDeeperThan(json, MAX_NESTING)) {
    throw new ReachError("INVALID_INPUT", `${what} nests more than ${MAX_NESTING} levels deep. Flatten it.`);
  }
}

function countUpTo(text: string, character: string, limit: number): number {
  let count = 0;
  for (let at = text.indexOf(character); at >= 0 && count < limit; at = text.indexOf(character, at + 1)) count++;
  return count;
}
