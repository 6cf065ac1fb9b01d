import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { membersOf } from "../../protocol/members.js";
import { Payload } from "../../protocol/payload.js";
import { writeOut } from "../../protocol/workflow/saved.js";
import { Scope } from "../../protocol/workflow/scope.js";
import { validateWorkflow } from "../../protocol/workflow/validate.js";
import { range } from "../support/mesh.js";
import { $ } from "./support.js";

const check =
  (...lines) =>
  () =>
    validateWorkflow(["steps:", ...lines.map((line) => `  ${line}`)].join("\n"), "f.yaml");

describe("a problem is reported with its line and column", () => {
  test.each([
    [
      ["a: { capability: x, needs: [c] }", "b: { capability: x, needs: a }", "c: { capability: x, needs: b }"],
      "f.yaml:2:23: steps.a.needs: These steps need each other: a → c → b → a.",
    ],
    [["a: { capability: x, needs: a }"], "a → a"],
    [
      ["stock: { capability: x }", "b: { capability: x, needs: [stock, stok] }"],
      'f.yaml:3:38: steps.b.needs[1]: There is no step "stok". Did you mean "stock"?',
    ],
    [
      ["a: { capability: x }", "b:", "  capability: x", `  input: { v: "${$("steps.a.v")}" }`],
      'f.yaml:5:14: steps.b.input.v: This reads the step "a", which may not have finished yet.',
    ],
    [
      ["a:", "  capabilty: x"],
      'f.yaml:3:5: steps.a.capabilty: "capabilty" is not a known key. Did you mean "capability"?',
    ],
    [
      ["a: { capability: x, fallback: { capability: y, inptu: 1 } }"],
      'f.yaml:2:50: steps.a.fallback.inptu: "inptu" is not a known key',
    ],
    [
      ["a: { workflow: { steps: { b: { capability: x, needs: c } } } }"],
      "f.yaml:2:49: steps.a.workflow.steps.b.needs[0]: There is no step",
    ],
    [["a: { capability: x, when: input.n > }"], 'f.yaml:2:23: steps.a.when: The expression "input.n >" cannot be used'],
    [[`a: { capability: x, when: "${$("input.n")} > 1" }`], "This would give text"],
    [[`a: { capability: x, input: "${$("item")}" }`], 'reads "item", which is not defined'],
    [[`a: { capability: x, input: "${$("input").slice(0, -1)}" }`], "has no closing }"],
    [["a: { capability: x, timeout: 20 }"], "f.yaml:2:23: steps.a.timeout: 20 has no unit"],
    [["a: { capability: x, concurrency: 2 }"], "This needs for_each"],
    [["a: { input: 1 }"], "neither a capability nor a workflow"],
    [["a: { workflow: other, retries: 2 }"], "does not apply to a workflow"],
    [["a.b: { capability: x }"], "a step's name must be"],
    [["__proto__: { capability: x }"], "a step's name must be"],
  ])("%j", (lines, message) => expect(check(...lines)).toThrow(message));

  test("in a workflow that is given as a value", () => {
    expect(() => validateWorkflow({ steps: { a: { capability: "x", needs: ["b"] } } })).toThrow(
      "workflow:6:9: steps.a.needs[0]",
    );
  });
});

test("a name may be any text", () => {
  expect(validateWorkflow("name: Réponse 投诉 ✓\nsteps: { a: { capability: x } }").name).toBe("Réponse 投诉 ✓");
});

test("limits on steps, depth and size are refused", () => {
  const chain = (length) => ({
    steps: Object.fromEntries(range(length).map((n) => [n, { capability: "x", needs: n ? n - 1 : [] }])),
  });
  expect(validateWorkflow(chain(2000)).steps.size).toBe(2000);
  expect(() => validateWorkflow(chain(2001))).toThrow("over the limit of 2000");
  const nested = (depth) => (depth === 1 ? chain(1) : { steps: { a: { workflow: nested(depth - 1) } } });
  expect(validateWorkflow(nested(8)).steps.size).toBe(1);
  expect(() => validateWorkflow(nested(9))).toThrow("nest more than 8 deep");
  expect(() => validateWorkflow(nested(100))).toThrow("128 levels deep");
  expect(() => validateWorkflow({ ...chain(1), output: "x".repeat(2 ** 20) })).toThrow("1 MiB");
  const fanning = (level) => ({ steps: Object.fromEntries(range(50).map((n) => [n, { workflow: `w${level + 1}` }])) });
  expect(() => writeOut(fanning(0), (name) => (name === "w6" ? chain(1) : fanning(Number(name[1]))))).toThrow("1 MiB");
});

function render(output, input = "null", results = {}) {
  const steps = Object.fromEntries(["a", ...Object.keys(results)].map((name) => [name, { capability: "x" }]));
  const scope = new Scope({ input: Payload.fromJson(input) }, (name) => Payload.fromJson(results[name]));
  return validateWorkflow({ steps, output }).output(scope).json;
}

describe("expressions", () => {
  test("one whole expression keeps its type, and others make text", () => {
    const output = [
      $("input.n"),
      `n=${$("input.n")} ${$("input.s")} ${$("input.list")}`,
      `$${$("input")}`,
      $('{"k": "}"}'),
      $('input.?note.orValue("none")'),
    ];
    expect(JSON.parse(render(output, '{"n":1,"s":"好","list":[1]}'))).toEqual([
      1,
      "n=1 好 [1]",
      $("input"),
      { k: "}" },
      "none",
    ]);
  });

  test("steps and fields may be named in any script, or with hyphens", () => {
    const results = { 画像: '{"姓名":"李","n":3}', "fetch-page": "4" };
    const output = [
      $("steps.画像.姓名 + '.先生'"),
      $("steps.fetch-page + 1"),
      $("steps.画像.n-1"),
      $("input.?备注.orValue(0)"),
    ];
    expect(render(output, "{}", results)).toBe('["李.先生",5,2,0]');
  });

  test("numbers keep every digit", () => {
    const input = '{"id":9223372036854775807,"odd":9007199254740993,"price":1.10,"pi":3.14159265358979323846}';
    expect(
      render([$("input.id"), $("input.price"), $("input.pi"), `#${$("input.id")}`, 18446744073709551615n], input),
    ).toBe('[9223372036854775807,1.10,3.14159265358979323846,"#9223372036854775807",18446744073709551615]');
    const sums = [
      "input.id - 1",
      "[input.odd].map(x, x * 2)",
      "input.odd == 9007199254740992",
      "string(input.odd)",
      "input.odd + input.price * 0",
    ];
    expect(render(sums.map($), input)).toBe(
      '[9223372036854775806,[18014398509481986],false,"9007199254740993",9007199254740993]',
    );
    expect(() => render($("input.id + 1"), input)).toThrow(/overflow/);
  });

  test("what is missing, or is not JSON, is an error and never null", () => {
    expect(() => render($("input.user.nmae"), '{"user":{"name":1}}')).toThrow('input.user has no "nmae". It has name.');
    expect(() => render($("1.0 / 0.0"))).toThrow("JSON cannot hold");
    expect(() => render($("b'x'"))).toThrow("JSON cannot hold");
  });

  test.each([
    "process.env",
    "globalThis",
    "require('fs')",
    "input.constructor",
    "input.__proto__",
    "input.constructor.name + ''",
    "[input['__proto__']]",
    "input.toString()",
  ])("%s reaches nothing of the host", (expression) =>
    expect(() => render($(expression), "{}")).toThrow(expect.objectContaining({ code: "INVALID_INPUT" })),
  );

  test("none can run unbounded", () => {
    const list = JSON.stringify(range(100_000));
    expect(() => render($("input.matches('(a+)+$')"))).toThrow("matches()");
    expect(() => render($("input.all(a, input.all(b, a == b))"))).toThrow("inside another loop");
    expect(() => render($("input.map(a, input)"), list)).toThrow("large value for each item");
    expect(() => render($(Array(40).fill("input").join(" + ")), list)).toThrow("too much data");
    expect(() => render(Array(200).fill($("input")), list)).toThrow("64 MiB");
    expect(render($("size(input.filter(a, a < 10))"), list)).toBe("10");
  });
});

test("any JSON is split into the members that parsing it gives", () => {
  const property = fc.property(
    fc.oneof(fc.array(fc.jsonValue()), fc.dictionary(fc.string(), fc.jsonValue())),
    fc.nat(2),
    (value, indent) => {
      const text = JSON.stringify(value, null, indent);
      const members = [...membersOf(Payload.fromJson(text)).entries()].map(([key, { json }]) => [
        String(key),
        JSON.parse(json),
      ]);
      expect(members).toEqual(Object.entries(JSON.parse(text)));
    },
  );
  fc.assert(property, { seed: 5, numRuns: 200 });
});
