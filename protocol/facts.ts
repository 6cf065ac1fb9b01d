import { ReachError } from "./errors.js";
import { parseJson, stringifyJson } from "./json.js";
import type { Payload } from "./payload.js";

const DAY = 86_400_000;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const DATE = /^(\d{4})[-/年](\d\d?)[-/月](\d\d?)日?(?:[T ].*)?$/;

export type Scalar = string | number | bigint | boolean;

export const isNumeric = (value: unknown): value is number | bigint =>
  typeof value === "number" || typeof value === "bigint";

/** The number that `text` spells, exactly even past 2^53. */
export const numberIn = (text: string): number | bigint | undefined =>
  NUMBER.test(text) ? (parseJson(text) as number | bigint) : undefined;

/** `===`, except that a number and a BigInt of the same value are equal. */
export const isSame = (a: unknown, b: unknown): boolean => (isNumeric(a) && isNumeric(b) ? a <= b && a >= b : a === b);

/** An attribute in the type of `model`, or undefined if it has no such reading. */
export function convert(attribute: Scalar, model: unknown): Scalar | undefined {
  const text = String(attribute);
  if (isNumeric(model)) return numberIn(text.trim());
  if (typeof model !== "boolean") return text;
  return /^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : undefined;
}

function dayOf(text: string): number | undefined {
  const [, year, month, day] = (DATE.exec(text.trim()) ?? []).map(Number);
  if (year === undefined || month === undefined) return undefined;
  const date = new Date(Date.UTC(year, month - 1, day));
  return date.getUTCMonth() === month - 1 ? date.getTime() / DAY : undefined;
}

function rangeOf(value: unknown): { first: number; last: number } | undefined {
  if (typeof value !== "string" || value.length > 100) return undefined;
  const days = value.split(/[~～]/).map(dayOf);
  const [first] = days;
  const last = days.at(-1);
  return days.length <= 2 && first !== undefined && last !== undefined && first <= last ? { first, last } : undefined;
}

function lengthOf(value: unknown): number | undefined {
  if (Array.isArray(value)) return value.length;
  if (typeof value !== "string") return undefined;
  return value.replace(/[\ud800-\udbff][\udc00-\udfff]/g, "_").length;
}

/** What constraints can read about one request: payload fields, attributes, and values derived from either. */
export class Facts {
  readonly #input: Payload;
  readonly #attributes: Record<string, Scalar>;
  readonly #now: () => number;

  constructor(input: Payload, attributes: Record<string, Scalar> = {}, now: () => number = Date.now) {
    this.#input = input;
    this.#attributes = attributes;
    this.#now = now;
  }

  /** A value that has a type of its own. */
  typed(name: string): unknown {
    return this.#field(name) ?? this.#derived(name);
  }

  /** A value that takes the type that it is compared with. */
  attribute(name: string): Scalar | undefined {
    return Object.hasOwn(this.#attributes, name) ? this.#attributes[name] : undefined;
  }

  get(name: string): unknown {
    return this.typed(name) ?? this.attribute(name);
  }

  /** Throws INVALID_INPUT if an attribute says something else than the payload. */
  checkAttributes(): void {
    for (const [name, attribute] of Object.entries(this.#attributes)) {
      const actual = this.typed(name);
      if (actual === undefined || isSame(convert(attribute, actual), actual)) continue;
      throw new ReachError(
        "INVALID_INPUT",
        `attr.${name} is ${stringifyJson(attribute)}, but the payload makes it ${stringifyJson(actual).slice(0, 80)}. Remove the attribute or correct it.`,
      );
    }
  }

  #field(name: string): unknown {
    const payload = this.#input.value;
    if (typeof payload !== "object" || payload === null || Array.isArray(payload)) return undefined;
    return Object.hasOwn(payload, name) ? (payload as Record<string, unknown>)[name] : undefined;
  }

  #derived(name: string): number | undefined {
    const base = (suffix: string) => {
      if (!name.endsWith(suffix)) return undefined;
      const stem = name.slice(0, -suffix.length);
      return this.#field(stem) ?? this.attribute(stem);
    };
    if (name.endsWith("_length")) return lengthOf(base("_length"));
    const aged = rangeOf(base("_age_days"));
    if (aged) return Math.floor(this.#now() / DAY) - aged.first;
    const span = rangeOf(base("_days"));
    return span && span.last - span.first + 1;
  }
}
