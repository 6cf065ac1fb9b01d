import { LosslessNumber, parse, splitNumber, stringify } from "lossless-json";

/** Sixteen digits in a row at the start of a number: the least that a double may not hold. */
const MAY_OVERFLOW = /(?:^|[:,[\s-])\d{16}/;

const lastKeyWins = { onDuplicateKey: ({ newValue }: { newValue: unknown }) => newValue };

/** `JSON.parse`, but an integer too large for a double becomes a BigInt. */
export function parseJson(text: string): unknown {
  const value = JSON.parse(text);
  const quoted = MAY_OVERFLOW.test(text) ? quoteLargeIntegers(text) : undefined;
  // Two native parses are a hundred times faster than one in JavaScript, on a long text.
  return quoted === undefined ? value : restore(value, JSON.parse(quoted));
}

/** For valid JSON. Undefined if it has no such integer. */
function quoteLargeIntegers(text: string): string | undefined {
  const token = /"|-?\d[\d.eE+-]*/g;
  const pieces: string[] = [];
  let copied = 0;
  for (let found = token.exec(text); found; found = token.exec(text)) {
    const [word] = found;
    if (word === '"') token.lastIndex = endOfString(text, token.lastIndex);
    else if (/^-?\d{16,}$/.test(word) && !Number.isSafeInteger(Number(word))) {
      pieces.push(text.slice(copied, found.index), `"${word}"`);
      copied = token.lastIndex;
    }
  }
  return copied === 0 ? undefined : pieces.join("") + text.slice(copied);
}

function endOfString(text: string, from: number): number {
  for (let quote = text.indexOf('"', from); ; quote = text.indexOf('"', quote + 1)) {
    let slashes = 0;
    while (text[quote - 1 - slashes] === "\\") slashes++;
    if (slashes % 2 === 0) return quote + 1;
  }
}

/** Where one parse has a number and the other its digits, the digits are right. */
function restore(rounded: unknown, quoted: unknown): unknown {
  if (typeof rounded === "number" && typeof quoted === "string") return BigInt(quoted);
  if (typeof rounded !== "object" || rounded === null) return rounded;
  const members = rounded as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = restore(members[key], Reflect.get(Object(quoted), key));
  return members;
}

/** `JSON.stringify`, but BigInts are written as integers, and `undefined` as null. */
export function stringifyJson(value: unknown, indent?: number): string {
  const text = write(value, indent);
  if (text.includes("{}")) refuseCollections(value);
  return text;
}

/** These would be written as `{}`, with all that they hold lost. */
function refuseCollections(value: unknown): void {
  if (typeof value !== "object" || value === null || "toJSON" in value) return;
  if (value instanceof Promise) throw new TypeError("it holds a Promise. Await it first");
  if ((value instanceof Map || value instanceof Set) && value.size > 0) {
    throw new TypeError(`it holds a ${value.constructor.name}. Use a plain object or an array`);
  }
  for (const member of Object.values(value)) refuseCollections(member);
}

function write(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, null, indent) ?? "null";
  } catch (error) {
    if (error instanceof TypeError && error.message.includes("BigInt")) return stringify(value, null, indent) ?? "null";
    throw error;
  }
}

/** The same text for the same values, whatever the key order, spacing or spelling of numbers. */
export function canonicalJson(text: string): string {
  return writeCanonical(parse(text, null, lastKeyWins));
}

function writeCanonical(value: unknown): string {
  if (value instanceof LosslessNumber) {
    const { sign, digits, exponent } = splitNumber(value.value);
    return digits === "0" ? "0" : `${sign}${digits}e${exponent}`;
  }
  if (Array.isArray(value)) return `[${value.map(writeCanonical).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}:${writeCanonical(item)}`);
  return `{${members.sort().join(",")}}`;
}
