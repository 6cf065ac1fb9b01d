import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import { printJson } from "../../cli/output.js";
import { formatYaml } from "../../cli/workflows/yaml.js";

const AWKWARD = ["a", "林", " ", "\n", "\r", "\t", '"', "\\", "#", ": ", "\u001b[2J", "\u009b", "\u0085", "\u202e"];
const texts = fc.string({ unit: fc.constantFrom(...AWKWARD), maxLength: 60, size: "medium" });
const STEERS = /(?!\n)[\p{Cc}\u202e]/u;

test("a workflow printed as YAML reads back the same, and cannot steer the terminal", () => {
  fc.assert(
    fc.property(texts, texts, (key, text) => {
      const printed = formatYaml({ input: { [key]: text } });
      expect(parse(printed)).toEqual({ input: { [key]: text } });
      expect(printed).not.toMatch(STEERS);
    }),
    { seed: 1 },
  );
});

test("nor can JSON", () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  printJson({ detail: AWKWARD.join("") });
  const [[printed]] = log.mock.calls;
  log.mockRestore();
  expect(JSON.parse(printed)).toEqual({ detail: AWKWARD.join("") });
  expect(printed).not.toMatch(STEERS);
});
