import { LosslessNumber, parse, splitNumber, stringify } from "lossless-json";

/** Sixteen digits in a row at the start of a number: the least that a double may not hold. */
const MAY_OVERFLOW = /(?:^|[:,[\s-])\d{16}/;

function toNumberOrBigInt(text: string): number | bigint {
  const number = Number(text);
  return Number.isSafeInteger(number) || !/^-?\d+$/.test(text) ? number : BigInt(text);
}

const lastKeyWins = { onDuplicateKey: ({ newValue }: { newValue: unknown }) => newValue };

/** `JSON.parse`, but an integer too large for a double becomes a BigInt. */
export function parseJson(text: string): unknown {
  return MAY_OVERFLOW.test(text)
    ? parse(text, null, { parseNumber: toNumberOrBigInt, ...lastKeyWins })
    : JSON.parse(text);
}

/** `JSON.stringify`, but BigInts are written as integers, and `undefined` as null. */
export function stringifyJson(value: unknown, indent?: number): string {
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
