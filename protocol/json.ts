import { splitNumber } from "lossless-json";
import { replaceNumbers } from "./json-text.js";

// Exact numbers, with the native parser and writer doing the work: a number that they would change crosses them in disguise.

/** Sixteen digits in a row at the start of a number. V8 skips through a text ten times faster if some are spelled out. */
const LONG_INTEGER = /[^\d."]\d\d\d\d\d\d\d\d\d{8}/;
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
/** Above every short number, and far enough below 2^53. */
const FIRST_STAND_IN = 2e15;

/** It never leaves this module, so no one can write a string that is taken for a marked one. */
const MARK = crypto.randomUUID();
const MARKED = new RegExp(`"${MARK}(\\d+)"`, "g");

/** A double holds such a number exactly, in the sense that it is written back with the same value. */
const isShort = (number: string): boolean => number.length < 16 && !number.includes("e") && !number.includes("E");

export const isLargeInteger = (number: string): boolean =>
  number.length >= 16 && /^-?\d+$/.test(number) && !Number.isSafeInteger(Number(number));

/** False if `JSON.parse` certainly reads every integer in it exactly. */
export const mayOverflow = (text: string): boolean => LONG_INTEGER.test(text) || /^\d{16}/.test(text);

/** `JSON.parse`, but an integer too large for a double becomes a BigInt. */
export function parseJson(text: string): unknown {
  if (!mayOverflow(text)) return JSON.parse(text);
  return parseWith(text, (number) => (isLargeInteger(number) ? BigInt(number) : undefined));
}

/** `JSON.parse`, but `read` may give another value for a number, from its spelling. */
export function parseWith(text: string, read: (number: string) => unknown): unknown {
  const values: unknown[] = [];
  let value: unknown;
  try {
    const disguised = replaceNumbers(text, (number) => {
      let own = read(number);
      if (own === undefined && !isShort(number) && Math.abs(Number(number)) >= FIRST_STAND_IN) own = Number(number);
      // A malformed number stays, for the parser to refuse.
      return own === undefined || !NUMBER.test(number) ? undefined : String(FIRST_STAND_IN + values.push(own) - 1);
    });
    value = JSON.parse(disguised);
  } catch (error) {
    // This fails too, and names the right place.
    JSON.parse(text);
    throw error;
  }
  return values.length === 0 ? value : restore([value], values)[0];
}

function restore<Holder extends object>(holder: Holder, values: unknown[]): Holder {
  const members = holder as Record<string | number, unknown>;
  const visit = (key: string | number) => {
    const member = members[key];
    if (typeof member === "number" && member >= FIRST_STAND_IN) members[key] = values[member - FIRST_STAND_IN];
    else if (typeof member === "object" && member !== null) restore(member, values);
  };
  if (Array.isArray(holder)) for (let at = 0; at < holder.length; at++) visit(at);
  else for (const key of Object.keys(holder)) visit(key);
  return holder;
}

/** `JSON.stringify`, but BigInts are written as integers, and `undefined` as null. */
export function stringifyJson(value: unknown, indent?: number): string {
  let text: string;
  try {
    text = JSON.stringify(value, null, indent) ?? "null";
  } catch (error) {
    if (!(error instanceof TypeError && error.message.includes("BigInt"))) throw error;
    return stringifyWith(value, refuseCollection, indent);
  }
  if (text.includes("{}")) refuseCollections(value);
  return text;
}

/** These would be written as `{}`, with all that they hold lost. */
function refuseCollection(value: object): undefined {
  if (value instanceof Promise) throw new TypeError("it holds a Promise. Await it first");
  if ((value instanceof Map || value instanceof Set) && value.size > 0) {
    throw new TypeError(`it holds a ${value.constructor.name}. Use a plain object or an array`);
  }
}

function refuseCollections(value: unknown): void {
  if (typeof value !== "object" || value === null || "toJSON" in value) return;
  refuseCollection(value);
  for (const member of Object.values(value)) refuseCollections(member);
}

/** `JSON.stringify`, but BigInts are written as integers, and `textOf` may give the JSON for an object. */
export function stringifyWith(value: unknown, textOf: (item: object) => string | undefined, indent?: number): string {
  const texts: string[] = [];
  const disguise = (_key: string, item: unknown) => {
    if (typeof item === "bigint") return MARK + (texts.push(String(item)) - 1);
    const text = typeof item === "object" && item !== null ? textOf(item) : undefined;
    return text === undefined ? item : MARK + (texts.push(text) - 1);
  };
  return (JSON.stringify(value, disguise, indent) ?? "null").replace(MARKED, (_, at) => texts[at] ?? "");
}

/** A number as its text. */
class Spelled {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A double would be written back just so. */
const isUsual = (number: string): boolean => String(Number(number)) === number;

/** Lays a text out afresh. Numbers keep their spelling. */
export function formatJson(text: string, indent?: number): string {
  const value = parseWith(text, (number) => (isUsual(number) ? undefined : new Spelled(number)));
  return stringifyWith(value, (item) => (item instanceof Spelled ? item.text : undefined), indent);
}

function normalized(number: string): string {
  const { sign, digits, exponent } = splitNumber(number);
  return digits === "0" ? "0" : `${sign}${digits}e${exponent}`;
}

/** Whether a number comes back from a double with the same value, however it is then spelled. */
export function fitsDouble(number: string): boolean {
  if (isShort(number) || isUsual(number)) return true;
  return Number.isFinite(Number(number)) && normalized(String(Number(number))) === normalized(number);
}

/** The same text for the same values, whatever the key order, spacing or spelling of numbers. */
export function canonicalJson(text: string): string {
  return writeCanonical(
    parseWith(text, (number) => (fitsDouble(number) ? undefined : new Spelled(normalized(number)))),
  );
}

function writeCanonical(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (value instanceof Spelled) return value.text;
  if (Array.isArray(value)) return `[${value.map(writeCanonical).join(",")}]`;
  const members = Object.keys(value).sort();
  return `{${members.map((key) => `${JSON.stringify(key)}:${writeCanonical(Reflect.get(value, key))}`).join(",")}}`;
}
