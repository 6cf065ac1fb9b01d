import fc from "fast-check";
import { describe, expect, test } from "vitest";
import YAML from "yaml";
import { agentSpecSchema, poolOf } from "../../protocol/card.js";
import { compileConstraint } from "../../protocol/constraint.js";
import { parseDocument } from "../../protocol/document.js";
import { Facts } from "../../protocol/facts.js";
import { decodeFrames, encodeFrame, frameSchema } from "../../protocol/frames.js";
import { stringifyJson } from "../../protocol/json.js";
import { manifestSchema, specOf } from "../../protocol/manifest.js";
import { Payload } from "../../protocol/payload.js";
import { newTask } from "../../protocol/task-machine.js";
import { outlineOf } from "../../protocol/workflow/compile.js";
import { validateWorkflow } from "../../protocol/workflow/validate.js";
import { $ } from "../workflows/support.js";
import { mutatedText, mutatedValue, parsedOrRefused, runs } from "./mutate.js";

/** Checks a property that returns whether its input was accepted, and that both kinds of input came up. */
function fuzz(inputs, numRuns, property) {
  const seen = new Set();
  fc.assert(
    fc.property(inputs, (input) => void seen.add(Boolean(property(input)))),
    runs(numRuns),
  );
  expect(seen.size).toBe(2);
}

const PLACED = /^file(:\d+:\d+: | is empty)/;
const asTexts = (value) => [YAML.stringify(value), JSON.stringify(value, null, 1)];

describe("frames", () => {
  const ids = { message_id: "m", trace_id: "t".repeat(32), span_id: "s".repeat(16) };
  const work = { ...ids, sampled: true, source_agent: "a:b:c", capability: "翻译", priority: 5, path: ["x"] };
  const frames = [
    { v: 1, type: "task_request", n: 1, work, attempt: 1, remaining_ms: 1000 },
    { v: 1, type: "error", n: 2, load: 0, error: { code: "BUSY", detail: "a\nb", retryable: true } },
    { v: 1, type: "task_offer", task: newTask({ work }, { pool: "p", reason: "r" }, 0) },
    { v: 1, type: "forget", calls: [1, 2] },
  ];
  const decode = (text) => {
    const seen = [];
    decodeFrames(
      text,
      (frame, body) => seen.push({ frame, body }),
      (problem) => seen.push({ problem }),
    );
    return seen;
  };

  test("a damaged message yields only valid frames and stated problems", () => {
    fuzz(mutatedText([frames.map((frame) => encodeFrame(frame, '"你好"')).join("")]), 1000, (text) => {
      const seen = decode(text);
      for (const { frame, problem } of seen) expect(problem ?? frameSchema.parse(frame)).toBeTruthy();
      expect(seen.length).toBeGreaterThanOrEqual(text.split("\n").length / 2 - 1);
      return seen.every(({ frame }) => frame);
    });
  });

  test("a bad envelope or an odd payload does not harm the frames beside it", () => {
    fuzz(fc.tuple(mutatedValue(frames), fc.jsonValue({ stringUnit: "binary" })), 600, ([bad, value]) => {
      const { line: body } = Payload.fromValue(value);
      const good = { frame: frames[0], body };
      const seen = decode([frames[0], bad, frames[0]].map((frame) => encodeFrame(frame, body)).join(""));
      expect(seen).toEqual([good, expect.anything(), good]);
      return seen[1].frame;
    });
  });
});

const CONSTRAINTS = [
  "text_length<=3000",
  "language=zh",
  "attr.地区 ≠ “南”",
  "range_days < 31 && range_age_days >= 0",
  'language in ["zh", "en"] || !draft',
  'text.startsWith("a") ? n * 2 > 1.5 : items.all(x, x.size() < n)',
];

describe("constraints", () => {
  const names = fc.constantFrom("text", "language", "地区", "range", "draft", "n", "items", "__proto__");
  const scalar = fc.oneof(
    fc.constantFrom("zh", "7", "2024-12-01~2024-12-31", "1e999", "true"),
    fc.integer(),
    fc.boolean(),
  );
  const facts = fc.tuple(fc.dictionary(names, fc.oneof(scalar, fc.jsonValue())), fc.dictionary(names, scalar));

  test("any text is refused or decides every request without throwing", () => {
    fuzz(fc.tuple(mutatedText(CONSTRAINTS), facts), 1500, ([text, [payload, attributes]]) => {
      const constraint = parsedOrRefused(() => compileConstraint(text));
      const given = new Facts(Payload.fromValue(payload), attributes, () => 0);
      if (constraint) expect(constraint.holds(given)).toBeTypeOf("boolean");
      return constraint;
    });
  });

  test("the shorthand and CEL agree with plain comparison, also past 2^53", () => {
    const compare = { "<": (a, b) => a < b, ">=": (a, b) => a >= b, "==": (a, b) => a === b, "!=": (a, b) => a !== b };
    const whole = fc.oneof(fc.bigInt(-9n, 9n), fc.bigInt(-(2n ** 62n), 2n ** 62n));
    fuzz(fc.tuple(whole, fc.bigInt(-1n, 1n), fc.constantFrom(...Object.keys(compare))), 300, ([n, gap, operator]) => {
      const expected = compare[operator](n, n + gap);
      for (const given of [new Facts(Payload.fromValue({ n })), new Facts(Payload.NULL, { n: String(n) })]) {
        for (const text of [`n${operator}${n + gap}`, `(n ${operator} ${n + gap})`]) {
          expect(compileConstraint(text).holds(given), text).toBe(expected);
        }
      }
      return expected;
    });
  });
});

describe("manifests", () => {
  const manifest = {
    agent_id: "writer:内容:prod-01",
    endpoint: "http://127.0.0.1:7001/receive",
    version: "1.10",
    weight: 80,
    capacity: 20,
    rate_limit: "10/s",
    headers: { "X-Key": "k" },
    capabilities: [
      "工单创建",
      { name: "translate", constraints: CONSTRAINTS.slice(0, 2), idempotent: true, timeout: "2m" },
    ],
    skills: [{ domain: "report", action: "summarize", input_schema: { type: "object" } }],
  };
  const read = (text) => {
    const document = parsedOrRefused(() => parseDocument(manifestSchema, text, "file"), PLACED);
    if (!document) return undefined;
    // What is accepted must reach other sidecars as a card that they accept too.
    const spec = specOf(document.value);
    const card = { ...spec, agent_id: spec.agent_id.replace(/\*$/, "1") };
    expect(agentSpecSchema.parse(JSON.parse(stringifyJson(card)))).toEqual(JSON.parse(stringifyJson(card)));
    expect(poolOf(card)).toMatch(/^[\w-]{1,64}$/);
    return card;
  };

  test("a damaged file gives a valid card, or an error with its place", () => {
    fuzz(mutatedText(asTexts(manifest)), 300, read);
  });

  test("odd values read the same from YAML as from JSON", () => {
    fuzz(mutatedValue([manifest]), 150, (value) => {
      const json = JSON.stringify(value);
      const card = read(json);
      expect(read(YAML.stringify(JSON.parse(json), { defaultStringType: "QUOTE_DOUBLE" }))).toEqual(card);
      return card;
    });
  });
});

describe("workflows", () => {
  const workflow = {
    name: "order",
    steps: {
      画像: { capability: "profile", input: { id: $("input.id") }, timeout: "20s", compensate: "undo" },
      each: { capability: "scan", for_each: "input.items", concurrency: 2, input: `${$("index")}: ${$("item")}` },
      inner: { workflow: { name: "inner", steps: { only: { approval: true } } }, when: "input.n > 1" },
      reply: {
        capability: "draft",
        needs: ["画像", "each"],
        input: [$("steps.画像.id")],
        fallback: { capability: "b" },
      },
    },
    output: $("steps.reply"),
  };
  const expressions = mutatedText([...CONSTRAINTS, "steps.each[0]", "input.?a.orValue(1)", "reply"]);
  const read = (source) => {
    const valid = parsedOrRefused(() => validateWorkflow(source, "file"), PLACED);
    // A run stores the definition, and every sidecar that advances it compiles that again.
    if (valid) expect(outlineOf(validateWorkflow(valid.definition))).toEqual(outlineOf(valid));
    return valid;
  };

  test("a damaged file gives a workflow, or an error with its place", () => {
    fuzz(mutatedText(asTexts(workflow)), 250, read);
  });

  test.each(["!!set { a }", "!!omap [a: 1]", "!!binary aGk=", "!!timestamp 2027-01-02"])(
    "%s, which JSON cannot hold, is refused and not changed",
    (input) => {
      const text = `name: w\nsteps:\n  a:\n    capability: c\n    input: ${input}`;
      expect(() => validateWorkflow(text, "file")).toThrow(/^file:5:/);
      expect(() => validateWorkflow(`%YAML 1.1\n---\n${text}`, "file")).toThrow(/^file:7:/);
    },
  );

  test("odd values and expressions get the same verdict as a value and as text", () => {
    fuzz(mutatedValue([workflow], fc.oneof(expressions, expressions.map($))), 150, (value) => {
      const valid = read(value);
      expect(Boolean(read(JSON.stringify(value)))).toBe(Boolean(valid));
      return valid;
    });
  });
});
