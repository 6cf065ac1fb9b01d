import fc from "fast-check";
import { expect, test } from "vitest";
import { parseJson, stringifyJson } from "../../protocol/json.js";
import { maskMessage, unmaskMessage } from "../../sidecar/interop/masked-integers.js";

const large = fc.bigInt({ min: 2n ** 53n, max: 2n ** 70n }).chain((size) => fc.constantFrom(size, -size));
const text = fc.string({ unit: fc.constantFrom('"', "\\", ":", " ", "9007199254740993", "中") });
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    large,
    text,
    fc.constantFrom(null, 0, 1e21, 0.1234567890123456, Number.MAX_SAFE_INTEGER),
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
