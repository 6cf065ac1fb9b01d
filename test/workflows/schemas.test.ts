// After a change to a schema, `npx vitest run test/workflows/schemas.test.ts -u` writes the published files again.
import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { z } from "zod";
import { manifestSchema } from "../../protocol/manifest.js";
import { workflowSchema } from "../../protocol/workflow/definition.js";

function publish(title, schema) {
  const override = ({ zodSchema, jsonSchema }) => {
    // Editors check what people write, which may be a short form that parsing widens.
    const written = zodSchema.meta?.()?.written;
    if (zodSchema instanceof z.ZodBigInt) jsonSchema.type = "integer";
    if (!written) return;
    const { written: _, ...long } = jsonSchema;
    for (const key of Object.keys(jsonSchema)) delete jsonSchema[key];
    jsonSchema.anyOf = [written, long];
  };
  return { title, ...z.toJSONSchema(schema, { io: "input", target: "draft-7", unrepresentable: "any", override }) };
}

const SCHEMAS = {
  workflow: publish("Agent-Reach workflow", workflowSchema),
  manifest: publish("Agent-Reach agent manifest", manifestSchema),
};
const accepts = (name, value) => new Ajv({ strict: false, validateFormats: false }).validate(SCHEMAS[name], value);
const firstYamlIn = (page) =>
  parse(/```yaml\n([^`]+)```/.exec(readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8"))[1]);

test.each(Object.keys(SCHEMAS))("schemas/%s.json is current", async (name) => {
  await expect(`${JSON.stringify(SCHEMAS[name], null, 2)}\n`).toMatchFileSnapshot(`../../schemas/${name}.json`);
});

test("the workflow schema accepts the manual's example and short forms, and refuses mistakes", () => {
  expect(accepts("workflow", firstYamlIn("workflows.md"))).toBe(true);
  const inner = { steps: { b: { capability: "y", retries: 2, backoff: ["1s"] } } };
  expect(
    accepts("workflow", { steps: { a: { approval: true }, 二: { workflow: inner, needs: "a", fallback: "z" } } }),
  ).toBe(true);
  expect(accepts("workflow", { steps: { a: { capabilty: "x" } } })).toBe(false);
  expect(accepts("workflow", { steps: { a: { workflow: { steps: { b: { neds: [] } } } } } })).toBe(false);
  expect(accepts("workflow", { name: "no-steps" })).toBe(false);
});

test("the manifest schema accepts the manual's example and short forms, and refuses mistakes", () => {
  expect(accepts("manifest", firstYamlIn("http-agents.md"))).toBe(true);
  const capabilities = ["工单创建", { name: "ocr", constraints: "pages<=3", timeout: "2m", idempotent: true }];
  expect(
    accepts("manifest", { agent_id: "a", capabilities, skills: [{ domain: "report", action: "summarize" }] }),
  ).toBe(true);
  expect(accepts("manifest", { agent_id: "a", capacty: 3 })).toBe(false);
  expect(accepts("manifest", { agent_id: "a", capabilities: [{ name: "x", idempotnt: true }] })).toBe(false);
});
