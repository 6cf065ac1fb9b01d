import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalJson, formatJson, parseJson, stringifyJson } from "../../protocol/json.js";
import { memberOf } from "../../protocol/members.js";
import { Payload } from "../../protocol/payload.js";
import { maskedValueOf, maskMessage, payloadOfMasked, unmaskMessage } from "../../sidecar/interop/masked-integers.js";

const large = fc.bigInt({ min: 2n ** 53n, max: 2n ** 70n }).chain((size) => fc.constantFrom(size, -size));
const text = fc.string({ unit: fc.constantFrom('"', "\\", ":", " ", "9007199254740993", "中") });
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    large,
    text,
    fc.constantFrom(null, 0, 1e21, 2e15, 2e15 + 1.5, -3e15, 0.1234567890123456, Number.MAX_SAFE_INTEGER),
    fc.array(tie("value"), { maxLength: 4 }),
    fc.dictionary(text, tie("value"), { maxKeys: 4, noNullPrototype: true }),
  ),
}));

test("large integers are read exactly, and cross a JSON.parse when masked", () => {
  fc.assert(
    fc.property(value, (data) => {
      const json = stringifyJson({ data });
      expect(parseJson(json)).toEqual({ data });
      expect(unmaskMessage(JSON.stringify(JSON.parse(maskMessage(json))))).toBe(json);
    }),
    { seed: 8, numRuns: 300 },
  );
});

test("text with a large integer is otherwise read as JSON.parse reads it", () => {
  expect(() => parseJson("{ 9007199254740993: 1}")).toThrow(SyntaxError);
  expect(parseJson('{"a":1,"a":9007199254740993}')).toEqual({ a: 9007199254740993n });
  expect(Object.entries(parseJson('{"__proto__":9007199254740993}'))).toEqual([["__proto__", 9007199254740993n]]);
});

test("malformed text stays malformed beside a large integer", () => {
  for (const text of [
    "[09007199254740993]",
    "[9007199254740993, 1e]",
    '[9007199254740993, "a]',
    "[9007199254740993-1]",
  ]) {
    expect(() => parseJson(text), text).toThrow(SyntaxError);
    expect(() => Payload.fromJson(text), text).toThrow("not valid JSON");
  }
  expect(parseJson("9007199254740993")).toBe(9007199254740993n);
  expect(parseJson("[9007199254740993,2E15,1e999]")).toEqual([9007199254740993n, 2e15, Infinity]);
});

test("a collection is refused beside a large integer too", () => {
  expect(() => stringifyJson({ id: 1n, seen: new Set([1]) })).toThrow("it holds a Set");
});

test("no key's name has a meaning of its own", () => {
  const text = '{"__proto__":{"a":1.50},"b":{"isLosslessNumber":true,"value":"7"},"c":9007199254740993}';
  expect(formatJson(text)).toBe(text);
  expect(memberOf(Payload.fromJson(`{"params":${text}}`), "params").line).toBe(text);
  expect(stringifyJson(parseJson(text))).toBe(text.replace("1.50", "1.5"));
  expect(canonicalJson(text)).not.toBe(canonicalJson(text.replace("1.50", "2")));
});

test("the canonical text is the same for the same numbers, and only for those", () => {
  const groups = [
    ["1.5", "1.50", "15e-1", "1.500000000000000000000"],
    ["0", "-0", "0.0", "0e5"],
    ["2000000000000000", "2e15"],
    ["9007199254740993", "9.007199254740993e15"],
    ["9007199254740992"],
    ["0.1"],
    ["0.10000000000000000001"],
    ["1e400", "10E+399"],
    ["1e-400"],
  ].map((spellings) => new Set(spellings.map((number) => canonicalJson(`[${number}]`))));
  expect(groups.map(({ size }) => size)).toEqual(groups.map(() => 1));
  expect(new Set(groups.flatMap((group) => [...group])).size).toBe(groups.length);
});

test("a decimal that a double cannot hold crosses a JSON.parse when masked", () => {
  for (const number of ["12345678901.23456789012", "1e400", "-1.5E-400"]) {
    const json = `{"data":[${number}]}`;
    expect(unmaskMessage(JSON.stringify(JSON.parse(maskMessage(json))))).toBe(json);
    expect(payloadOfMasked(maskedValueOf(Payload.fromJson(json))).line).toBe(json);
  }
});
