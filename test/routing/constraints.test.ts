import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compileCel } from "../../protocol/cel.js";
import { checkConstraint, compileConstraint } from "../../protocol/constraint.js";
import { Facts } from "../../protocol/facts.js";
import { entryOf, keyOf, parseEntry } from "../../protocol/index-entries.js";
import { violationOf } from "../../protocol/json-schema.js";
import { fits } from "../../protocol/pattern.js";
import { Payload } from "../../protocol/payload.js";
import { addRun, learnTimeout } from "../../protocol/run-times.js";
import { areNearDuplicates, nearDuplicateWarnings } from "../../protocol/similar-tags.js";

const NOW = () => Date.UTC(2025, 0, 10, 12);
const factsOf = (json: string, attributes = {}) => new Facts(Payload.fromJson(json), attributes, NOW);

describe("a constraint", () => {
  test.each([
    ["language=zh", '{"language":"zh"}', true],
    ["language = zh-CN", '{"language":"zh-CN"}', true],
    ["language!=en", '{"language":"zh"}', true],
    ["language!=en", "{}", false],
    ["language!=en", '{"language":null}', false],
    ["地区＝华南", '{"地区":"华南"}', true],
    ["city=New York", '{"city":"New York"}', true],
    ["zip=010020", '{"zip":"010020"}', true],
    ["zip=100000", '{"zip":"100000"}', true],
    ["urgent=true", '{"urgent":true}', true],
    ["size>10", '{"size":"9"}', false],
    ["text_length<=3", '{"text":"你好😀"}', true],
    ["text_length≤2", '{"text":"你好😀"}', false],
    ["items_length>1", '{"items":[1,2]}', true],
    ["range_days=31", '{"range":"2024-12-01~2024-12-31"}', true],
    ["range_days=1", '{"range":"2024-12-01"}', true],
    ["range_age_days=40", '{"range":"2024-12-01~2024-12-31"}', true],
    ["range_days<99", '{"range":"2024-02-30"}', false],
    ["range_days<99", '{"range":"2024-12-31~2024-12-01"}', false],
    ["day>=2024-06-01", '{"day":"2024-12-01"}', true],
    ["id=9007199254740993", '{"id":9007199254740993}', true],
    ["id=9007199254740993", '{"id":9007199254740992}', false],
    ["id > 9007199254740992 && id % 2 == 1", '{"id":9007199254740993}', true],
    ["id + step == 9007199254740995", '{"id":9007199254740993,"step":2}', true],
    ["count + 1 > 3 && count * 2 == 6", '{"count":3}', true],
    ["source != target", '{"source":"zh","target":"zh"}', false],
    ['language in ["zh", "en"]', '{"language":"en"}', true],
    ["items.all(item, item.n < limit)", '{"items":[{"n":1}],"limit":2}', true],
    ['type in ["发票"] && (list).size() == 1 && type(type) == string', '{"type":"发票","list":[1]}', true],
    ["!(a > 1)", "{}", false],
    ["constructor!=x", "{}", false],
    ["language=zh", '"just text"', false],
  ])("%s on %s is %s", (text, json, expected) => {
    expect(compileConstraint(text).holds(factsOf(json))).toBe(expected);
  });

  test.each([
    ["size<=10", { size: "9" }, true],
    ["size<=10", { size: "ten" }, false],
    ["size > 1 && size < 10", { size: "9" }, true],
    ['code == "9" || code == "x"', { code: 9 }, true],
    ["code in [8, 9]", { code: "9" }, true],
    ["vip && size > 1", { vip: "true", size: "2" }, true],
    ["attr.id=9007199254740993", { id: "9007199254740992" }, false],
    ["range_days<=31", { range: "2024-12-01~2024-12-31" }, true],
  ])("%s with the attributes %j is %s", (text, attributes, expected) => {
    expect(compileConstraint(text).holds(factsOf("{}", attributes))).toBe(expected);
  });

  test("an attribute may repeat the payload, but not contradict it or a value derived from it", () => {
    factsOf('{"n":1.0,"ok":true}', { n: "1", ok: "true", more: "x" }).checkAttributes();
    expect(() => factsOf('{"text":"four"}', { text_length: "1" }).checkAttributes()).toThrow(/attr\.text_length/);
  });

  test.each([
    ["", /empty/],
    ["language=", /CEL/],
    ["a=1 && b=2", /CEL/],
    ['text.matches("(a+)+$")', /startsWith/],
    ["a.all(x, a.all(y, x == y))", /inside another loop/],
    ["cel.bind(x, a + a, x + x)", /bind/],
    ["nothing(a)", /nothing/],
    [`${"(".repeat(200)}a${")".repeat(200)}`, /maxDepth/],
  ])("%s is refused", (text, message) => {
    expect(() => checkConstraint(text)).toThrow(message);
  });

  test("an expression runs over a long list, but not over one for each item of another", () => {
    const list = Array.from({ length: 20_000 }, (_, n) => n);
    expect(compileCel("input.list.filter(n, n > input.min)").evaluate({ input: { list, min: 19_998 } })).toEqual([
      19_999,
    ]);
    expect(() => compileCel("list.all(n, n in list)").evaluate({ list })).toThrow(/for each item/);
  });
});

test("a schema takes 64-bit integers and either dialect, and its error names the field", () => {
  const schema = { type: "object", properties: { id: { type: "integer" } }, required: ["id"] };
  expect(violationOf(schema, Payload.fromJson('{"id":9223372036854775807}'))).toBeUndefined();
  const older = { $schema: "http://json-schema.org/draft-07/schema#", ...schema };
  expect(violationOf(older, Payload.fromJson('{"id":"7"}'))).toBe("id must be integer");
});

test("any name makes a valid index key of its own", () => {
  const name = fc.string({ unit: fc.constantFrom(..."a.=2E:库 /😀_"), minLength: 1, maxLength: 5 });
  const property = fc.property(name, name, (a, b) => {
    const key = keyOf("workflow", a);
    expect(key).toMatch(/^workflow(\.[\w=-]+)+$/);
    expect(key === keyOf("workflow", b)).toBe(a === b);
    expect(parseEntry(key, JSON.stringify({ v: 1, name: a }))).toEqual(entryOf("workflow", { v: 1, name: a }));
  });
  fc.assert(property, { seed: 4, numRuns: 500 });
});

test("a policy that cannot be read denies everything", () => {
  expect(parseEntry("policy.access", '{"v":2}')?.value).toMatchObject({ default: "deny", allow: [] });
});

test("a pattern matches what the same regular expression does", () => {
  const text = (letters: string) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  const property = fc.property(text("ab*"), text("ab"), (pattern, tag) => {
    expect(fits(pattern, tag)).toBe(new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(tag));
  });
  fc.assert(property, { seed: 4, numRuns: 2000 });
});

test.each([
  ["查询库存", "库存查询", true],
  ["invoice ocr", "invoice_ocr", true],
  ["summarise", "summarize", true],
  ["shard-01", "shard-02", false],
  ["工单创建", "工单关闭", false],
  ["encode", "decode", false],
])("%s and %s are near duplicates: %s", (a, b, expected) => {
  expect(areNearDuplicates(a, b)).toBe(expected);
});

test("the warnings find every near duplicate that comparing each pair finds", () => {
  const tag = fc.string({ unit: fc.constantFrom(..."ab1._库"), minLength: 4, maxLength: 8 });
  const property = fc.property(fc.uniqueArray(tag, { maxLength: 40, size: "max" }), (tags) => {
    const warned = nearDuplicateWarnings(tags, new Set(tags), String).map((warning) => warning.split('"')[1]);
    expect(warned).toEqual(tags.filter((one, at) => tags.slice(at + 1).some((other) => areNearDuplicates(one, other))));
  });
  fc.assert(property, { seed: 6, numRuns: 200 });
});

test("a learned timeout is three times P99, at least 5 s, and may lower from 200 runs on", () => {
  const histogram = {};
  for (let n = 0; n < 199; n++) addRun(histogram, 100);
  expect(learnTimeout(histogram)).toEqual({ ms: 5000, may_lower: false });
  for (let n = 0; n < 3; n++) addRun(histogram, 120_000);
  expect(learnTimeout(histogram).may_lower).toBe(true);
  expect(learnTimeout(histogram).ms / 360_000).toBeCloseTo(1, 1);
});
