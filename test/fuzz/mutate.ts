// Inputs that are nearly right reach far deeper into a parser than noise does.
import fc from "fast-check";
import { ReachError } from "../../protocol/errors.js";

/** FUZZ_SEED and FUZZ_SCALE give another or a longer search. */
export const runs = (numRuns: number) => ({
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: numRuns * Number(process.env.FUZZ_SCALE ?? 1),
});

const NAMES = ["__proto__", "constructor", "toString", "length", "", "你好", "a.b", "*", "$", "0"];
const SPLINTERS = [
  ...NAMES,
  ..."{}[]()\"'`\\:,.#&*!|>?<=-+%@~ \t\r\n\0，：\u00a0\ufeff\ud800𠮷",
  ...["$" + "{", "&a ", "*a", "<<: ", "!!set ", "!!binary ", "!!timestamp ", "---\n", "? ", "null", "true"],
  ...["1e999", "-0", ".inf", "0x1F", "9007199254740993", "99999999999999999999999", "\\u{110000}"],
];

/** One of `samples` with a few stretches removed, repeated or replaced. */
export function mutatedText(samples: string[]) {
  const edit = fc.record({ at: fc.nat(), length: fc.nat(8), put: fc.option(fc.constantFrom(...SPLINTERS)) });
  return fc
    .tuple(fc.constantFrom(...samples), fc.noBias(fc.array(edit, { minLength: 1, maxLength: 3 })))
    .map(([sample, edits]) =>
      edits.reduce((text, { at, length, put }) => {
        const [start, end] = [at % (text.length + 1), (at % (text.length + 1)) + length];
        return text.slice(0, start) + (put ?? text.slice(start, end).repeat(2)) + text.slice(end);
      }, sample),
    );
}

const placesIn = (value) =>
  typeof value === "object" && value !== null
    ? Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])])
    : [];

/** One of `samples` with a few values replaced, removed or put under another key. */
export function mutatedValue(samples: object[], extras: fc.Arbitrary<unknown> = fc.constant(-1)) {
  const put = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(...SPLINTERS), extras);
  const edit = fc.record({
    at: fc.nat(),
    put,
    how: fc.constantFrom("set", "set", "remove", "rename"),
    name: fc.constantFrom(...NAMES),
  });
  return fc
    .tuple(fc.constantFrom(...samples), fc.noBias(fc.array(edit, { minLength: 1, maxLength: 2 })))
    .map(([sample, edits]) => {
      const value = structuredClone(sample);
      for (const { at, put, how, name } of edits) {
        const places = placesIn(value);
        const [parent, key] = places[at % places.length];
        if (how === "rename" && !Array.isArray(parent)) {
          Object.defineProperty(parent, name, {
            value: parent[key],
            enumerable: true,
            configurable: true,
            writable: true,
          });
        }
        if (how === "set") parent[key] = structuredClone(put);
        else delete parent[key];
      }
      return value;
    });
}

/** The parsed value, or undefined after a proper refusal. Anything else that is thrown fails the test. */
export function parsedOrRefused<T>(parse: () => T, refusal = /./): T | undefined {
  try {
    return parse();
  } catch (error) {
    if (error instanceof ReachError && error.code === "INVALID_INPUT" && refusal.test(error.message)) return undefined;
    throw error;
  }
}
