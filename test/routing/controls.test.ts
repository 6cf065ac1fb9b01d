import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Registry } from "../../registry/registry.js";
import { FAST, whoAmI } from "../registry/support.js";
import { tempDir } from "../support/cleanup.js";
import { failureOf, range, testMesh } from "../support/mesh.js";
import { launchCli, runCli } from "../support/process.js";
import { freePort, until } from "../support/until.js";

const TOKEN = "a-token-for-the-controls-test";

let mesh;
let gateway;
let agent;

async function startSidecar(args: string[]) {
  const port = await freePort();
  launchCli(["sidecar", ...args, "--port", String(port)], { env: { ...mesh.broker.env, REACH_TOKEN: TOKEN } });
  const send = async (method: string, path: string, body?: unknown) => {
    const headers = { authorization: `Bearer ${TOKEN}` };
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, headers, body: JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  };
  await until(async () => (await send("GET", "/v1/agents")).status === 200);
  return send;
}

function fileWith(text: string): string {
  const path = join(tempDir(), "file.yaml");
  writeFileSync(path, text);
  return path;
}

const cli = (...args: string[]) => runCli(args, { env: mesh.broker.env });
const served = async (path = "/v1/call/translate", count = 20) => {
  const answers = await Promise.all(range(count).map(() => gateway("POST", path, { language: "zh" })));
  return [...new Set(answers.map(({ body }) => body))].sort();
};

beforeAll(async () => {
  mesh = await testMesh(FAST);
  const translate = (language: string) => ({ translate: { constraints: [`language=${language}`], handler: whoAmI } });
  await mesh.join({ agentId: "writer:content:old", capabilities: translate("zh") });
  await mesh.join({ agentId: "writer:content:new", version: "v2", capabilities: translate("zh") });
  await mesh.join({ agentId: "english:content:1", capabilities: translate("en") });
  await mesh.join({ agentId: "stock:shop:1", capabilities: { 库存查询: whoAmI, "sales_data.read": whoAmI } });
  const manifest = fileWith(
    `agent_id: plain:shop:1\nendpoint: http://127.0.0.1:${await freePort()}/\ncapabilities: [plain]`,
  );
  [gateway, agent] = await Promise.all([startSidecar([]), startSidecar([manifest])]);
});

afterAll(() => mesh.registry.close());

test("weights, drains and pins apply at once, and outlast a restart of the registry", async () => {
  expect((await cli("weight", "writer:content", "v1=80", "v2=20")).stdout).toMatch(
    /v1 +80 +operator +1 +80%\nv2 +20 +operator +1 +20%/,
  );
  await gateway("PUT", "/v1/weights/writer:content", { weights: { v1: 0 } });
  expect(await served()).toEqual(["writer:content:new"]);
  const { body: receipt } = await gateway("POST", "/v1/submit/translate", { language: "zh" });
  expect((await gateway("GET", `/v1/tasks/${receipt.id}?wait=30s`)).body.result).toBe("writer:content:new");
  await gateway("PUT", "/v1/weights/writer:content", { reset: true });
  expect(await served("/v1/call/translate?session=alice")).toHaveLength(1);

  await gateway("PUT", "/v1/pins/Translate", { target: "writer:content:new" });
  expect(await served()).toEqual(["writer:content:new"]);
  expect((await cli("drain", "writer:content:new")).code).toBe(0);
  await mesh.registry.close();
  expect((await gateway("POST", "/v1/agents/writer:content:new/resume")).body.code).toBe("REGISTRY_UNAVAILABLE");
  mesh.registry = await Registry.start({ location: { dir: mesh.broker.dir } });
  expect(await served()).toEqual(["writer:content:old"]);
  expect((await gateway("GET", "/v1/agents")).body.agents).toContainEqual(
    expect.objectContaining({ agent_id: "writer:content:new", status: "draining", drained: true }),
  );
  await gateway("POST", "/v1/agents/writer:content/resume");
  expect(await served()).toEqual(["writer:content:new"]);
  expect((await cli("pin", "translate", "--remove")).code).toBe(0);
  expect((await gateway("GET", "/v1/pins")).body.pins).toEqual([]);
});

test("a slip in a control is refused with the fix, and an agent's token has no operator rights", async () => {
  expect((await gateway("POST", "/v1/agents/writer:contnet/drain")).body.detail).toContain(
    'The nearest are "writer:content"',
  );
  expect((await gateway("PUT", "/v1/weights/writer:content", { weights: { v1: -1 } })).body.detail).toContain(
    "weights.v1",
  );
  expect((await gateway("PUT", "/v1/pins/ocr", { target: "writer:content" })).body.detail).toContain(
    'It offers "translate"',
  );
  expect((await gateway("POST", "/v1/restore", { v: 2 })).body.detail).toContain("agent-reach backup");
  expect((await cli("policy", "apply", fileWith("allow:\n  - callers: writer\n"))).stderr).toMatch(
    /:2:\d+: allow\[0\]\.callers.*type:domain:instance/,
  );
  for (const [method, path, body] of [
    ["POST", "/v1/agents/writer:content/drain"],
    ["PUT", "/v1/weights/writer:content", { weights: { v1: 0 } }],
    ["PUT", "/v1/dictionary", {}],
    ["DELETE", "/v1/policy"],
    ["GET", "/v1/policy"],
    ["GET", "/v1/backup"],
    ["GET", "/v1/audit"],
    ["POST", "/v1/explain/translate?caller=a:b:c"],
  ]) {
    expect([path, (await agent(method, path, body)).status]).toEqual([path, 403]);
  }
});

test("the dictionary gives aliases, intents and schemas, and warns of near duplicates", async () => {
  const dictionary = `\uFEFFcapabilities:\r
  库存查询: { aliases: [Stock Check], input_schema: { type: object, required: [sku] } }\r
  查询库存: 查库存\r
intents: { generate_sales_summary: [stock check, "sales_data.*"] }\r\n`;
  expect((await cli("dictionary", "apply", fileWith(dictionary))).stderr).toMatch(
    /warning: "库存查询" is nearly the same as "查询库存"/,
  );
  const alias = { aliases: { 查询库存: "库存查询" } };
  expect((await gateway("PUT", "/v1/dictionary", alias)).body.detail).toMatch(/"查询库存" would be both/);
  await gateway("DELETE", "/v1/dictionary/查询库存");
  expect((await gateway("PUT", "/v1/dictionary", alias)).body).toMatchObject({
    capabilities: 1,
    intents: 1,
    warnings: [],
  });

  for (const name of ["查询库存", " ＳＴＯＣＫ check "]) {
    expect((await gateway("POST", `/v1/call/${encodeURIComponent(name)}`, { sku: 1 })).body).toBe("stock:shop:1");
  }
  for (const way of ["call", "submit"]) {
    expect((await gateway("POST", `/v1/${way}/查询库存`, {})).body).toMatchObject({
      code: "INVALID_INPUT",
      detail: expect.stringContaining("sku"),
    });
  }
  const { body } = await gateway("POST", "/v1/requests", {
    request_id: "r-1",
    intent: "generate_sales_summary",
    params: { sku: 1 },
  });
  expect((await gateway("GET", `/v1/tasks/${body.id}?wait=30s`)).body.result).toBe("stock:shop:1");

  const shown = (await gateway("GET", "/v1/dictionary")).body;
  await gateway("PUT", "/v1/dictionary?replace=true", shown);
  expect((await gateway("GET", "/v1/dictionary")).body).toEqual(shown);
});

test("a strict dictionary refuses an agent with an unknown tag", async () => {
  const { warnings } = (await gateway("PUT", "/v1/dictionary", { strict: true, capabilities: ["translate"] })).body;
  expect(warnings).toContainEqual(expect.stringContaining('stock:shop:1 gets no work for "sales_data.read"'));
  const refusal = await failureOf(mesh.join({ agentId: "typo:t:1", capabilities: { translat: whoAmI } }));
  expect(refusal.message).toMatch(/strict.*nearest: "translate"/);
  await gateway("PUT", "/v1/dictionary", { strict: false });
});

test("explain shows every candidate with its factors or why it is out, and audit exports real decisions", async () => {
  await served("/v1/call/translate", 40);
  const { body } = await gateway("POST", "/v1/explain/translate?profile=batch", { language: "zh" });
  expect(body.candidates).toMatchObject([
    { version_share: 0.5, factors: { load: { value: 0, score: 1, weight: 3 }, success: { value: 1 } } },
    { version_share: 0.5 },
    { agent_id: "english:content:1", ruled_out: 'it needs language=en, but language is "zh"' },
  ]);
  expect((await cli("explain", "translate", "--attr", "language=en")).stdout).toMatch(
    /writer:content:old .*it needs language=zh[\s\S]*chose english:content:1/,
  );

  const lines = (await cli("audit", "--limit", "5", "--capability", "translate")).stdout.trim().split("\n");
  expect(lines.map((line) => JSON.parse(line).capability)).toEqual(range(5).map(() => "translate"));
  await (await mesh.join()).call("translate", { language: "en" }, { tenant: "=1+1" });
  const { stdout: csv } = await cli("audit", "--csv", "--limit", "10000");
  expect(csv).toMatch(/^\uFEFF?time,sidecar,caller,tenant,capability,kind/);
  expect(csv).toContain(",'=1+1,translate,call,balanced,english:content:1,");
});
