import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { expect, test } from "vitest";
import { z } from "zod";
import { connect } from "../../sdk/index.js";
import { toJsonSchema } from "../../sdk/json-schema.js";

const handler = () => null;

test.each([
  [{ agentID: "a" }, /"agentID" is not an option.*"agentId"/],
  [{ agentId: "a b" }, /agentId: must be a name or type:domain:instance/],
  [{ capacity: 0 }, /capacity: /],
  [{ rateLimit: "fast" }, /rateLimit: "fast" is not a rate/],
  [{ capabilities: { a: {} } }, /capabilities.a.handler: must be a function/],
  [{ capabilities: { a: { handler, idempotant: true } } }, /"idempotant" is not an option.*"idempotent"/],
  [{ capabilities: { a: { handler, timeout: "5" } } }, /capabilities.a.timeout: 5 has no unit/],
  [{ capabilities: { a: { handler, input: { type: "object" } } } }, /capabilities.a.input: must be a schema of zod/],
  [{ capabilities: { a: { handler, preemptible: true, idempotent: false } } }, /must be idempotent/],
  [{ capabilities: { a: handler, A: handler } }, /"a" is offered twice/],
  [{ capabilities: { "a.*": handler } }, /"a\.\*".*cannot hold \*/],
])("connect(%j) names what is wrong before it connects", async (options, message) => {
  await expect(connect(options)).rejects.toMatchObject({
    code: "INVALID_INPUT",
    message: expect.stringMatching(message),
  });
});

test.each([
  ["coercion", z.coerce.number().min(1), "5"],
  ["a fallback", z.number().catch(0), "text"],
  ["preprocessing", z.preprocess(Number, z.number()), "5"],
  ["trimming", z.string().trim().max(2), " ab "],
  ["a pattern's flags", z.string().regex(/^abc$/i), "ABC"],
  ["a URL in Chinese", z.url(), "https://example.com/工单"],
  ["a default", z.string().default("x"), undefined],
  ["a date", z.coerce.date(), "2027-01-01"],
  ["a prefix", z.string().startsWith("a-b"), "a-b c"],
  ["a time without seconds", z.iso.datetime({ local: true }), "2027-01-01T10:00"],
])("with %s, the card's schema lets through what zod accepts", (_what, field, value) => {
  const schema = z.object({ field, count: z.number().max(3) });
  const validate = addFormats(new Ajv2020({ strict: false, logger: false })).compile(toJsonSchema(schema, "input"));
  expect(schema.safeParse({ field: value, count: 1 }).success).toBe(true);
  expect([validate({ field: value, count: 1 }), validate({ field: value, count: 4 })]).toEqual([true, false]);
});
