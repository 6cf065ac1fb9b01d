// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are workflow expressions

import { json } from "node:stream/consumers";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { parse } from "yaml";
import { failureOf, testMesh } from "../support/mesh.js";
import { launchCli, runCli } from "../support/process.js";
import { serve } from "../support/serve.js";
import { until } from "../support/until.js";

let mesh;
let shop;
let script = [];
let asked = [];
let ran = [];

beforeAll(async () => {
  const origin = await serve(async (request, response) => {
    asked.push(await json(request));
    const answer = script.shift();
    response.writeHead(answer.status ?? 200, { "content-type": "application/json" });
    const content = typeof answer === "string" ? answer : JSON.stringify(answer);
    const usage = { prompt_tokens: 90, completion_tokens: 10 };
    response.end(JSON.stringify({ choices: [{ message: { content } }], usage, error: answer.error }));
  });

  mesh = await testMesh();
  const does = (name, result) => (input) => ran.push([name, input]) && result;
  const capabilities = {
    查询客户: { description: "Looks a customer up", handler: does("find", { name: "林" }) },
    "reply.draft": does("draft", "Dear 林"),
    "payment.refund": does("refund", "paid"),
  };
  await mesh.join({ agentId: "office:t:1", capabilities });
  const policy = { default: "allow", deny: [{ callers: "shop:*", capabilities: "payment.*" }] };
  await runCli(["policy", "apply", "-"], { env: mesh.broker.env, input: JSON.stringify(policy) });
  const flags = ["--base-url", `${origin}/v1`, "--model", "scripted", "--max-steps", "3", "--max-tokens", "450"];
  await launchCli(["planner", ...flags], { env: { ...mesh.broker.env, OPENAI_API_KEY: "sk-secret" } }).waitFor(
    "is ready",
  );
  shop = await mesh.join({ agentId: "shop:t:1", capabilities: { unused: () => {} } });
  await until(async () => (await shop.agents()).length === 3);
});

beforeEach(() => {
  [script, asked, ran] = [[], [], []];
});

const step = (name, capability, needs = [], input = {}) => ({ name, capability, needs, input: JSON.stringify(input) });
const find = step("find", "查询客户", [], { id: "${input.id}" });
const GOOD = {
  steps: [find, step("draft", "reply.draft", ["find"], { to: "${steps.find.name}" })],
  output: '"${steps.draft}"',
};
const goal = { goal: "Answer the customer", input: { id: 2n ** 62n + 1n } };

test("plan-only mode prints the workflow and runs nothing", async () => {
  script = [GOOD];
  const { stdout } = await runCli(["plan", "Answer the customer", '{"id":7}'], { env: mesh.broker.env });
  expect(parse(stdout).steps.draft).toEqual({
    capability: "reply.draft",
    needs: ["find"],
    input: { to: "${steps.find.name}" },
  });
  expect(ran).toEqual([]);
});

test("a plan is confined to what the caller may use, repaired, and run", async () => {
  script = [
    { ...GOOD, steps: [step("pay", "payment.refund")] },
    { ...GOOD, steps: [step("a", "reply.draft", ["b"]), step("b", "reply.draft", ["a"])] },
    GOOD,
  ];
  const task = await shop.submit("planner.run", goal);
  expect((await task.result()).result).toBe("Dear 林");
  expect(ran).toEqual([
    ["find", goal.input],
    ["draft", { to: "林" }],
  ]);
  expect(JSON.stringify(asked[0])).not.toContain("payment");
  expect(asked[0].response_format.json_schema.schema.properties.steps.items.properties.capability.enum).toEqual([
    "reply.draft",
    "unused",
    "查询客户",
  ]);
  expect(asked[0].messages[0].content).toContain("Looks a customer up");
  expect(asked[1].messages.at(-1).content).toContain("steps[0].capability");
  expect(asked[2].messages.at(-1).content).toMatch(/a → b → a|b → a → b/);
  expect((await task.status()).usage.tokens).toBe(300);
});

test("repairs are bounded, and a plan that is too long or sets an option is not run", async () => {
  const long = { ...GOOD, steps: ["a", "b", "c", "d"].map((name) => step(name, "reply.draft")) };
  script = ["Sure! Here is the plan:", long, { ...GOOD, steps: [{ ...find, tenant: "other" }] }];
  const error = await failureOf(shop.call("planner.run", goal));
  expect(error).toMatchObject({
    code: "AGENT_ERROR",
    retryable: false,
    message: expect.stringMatching(/3 tries.*tenant/),
  });
  expect(ran).toEqual([]);
});

test("in steps mode the model chooses from the results so far, up to the limit", async () => {
  const next = { capability: "查询客户", json: '{"id":1}' };
  script = [next, { capability: null, json: '"done"' }];
  const answer = await shop.call("planner.run", { ...goal, mode: "steps" });
  expect(answer).toEqual({
    result: "done",
    steps: [{ capability: "查询客户", input: { id: 1 }, result: { name: "林" } }],
  });
  expect(asked[1].messages.at(-1).content).toContain("林");
  script = [next, next, next];
  expect((await failureOf(shop.call("planner.run", { ...goal, mode: "steps", max_steps: 2 }))).code).toBe(
    "DELEGATION_LIMIT",
  );
  expect(ran).toHaveLength(3);
});

test("the request's budget and the planner's own token limit stop it", async () => {
  script = ["no", "no", GOOD];
  expect((await failureOf(shop.call("planner.run", goal, { budget: "150tokens" }))).code).toBe("BUDGET_EXCEEDED");
  expect(asked).toHaveLength(2);
  const next = { capability: "查询客户", json: "{}" };
  script = ["no", "no", next, "no", "no", next];
  expect((await failureOf(shop.call("planner.run", { ...goal, mode: "steps" }))).message).toMatch(
    /500 of its 450 tokens/,
  );
});

test("a refused key is named but not shown", async () => {
  script = [{ status: 401, error: { message: "Incorrect API key: sk-secret" } }];
  const { message } = await failureOf(shop.call("planner.plan", goal));
  expect(message).toContain("OPENAI_API_KEY");
  expect(message).not.toContain("sk-secret");
});
