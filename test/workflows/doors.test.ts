// Workflows through the HTTP API, the attached SDK and the command line.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { attachTo, startSidecar, TOKEN } from "../sdk/modes.js";
import { tempDir } from "../support/cleanup.js";
import { reaches, testMesh } from "../support/mesh.js";
import { launchCli, runCli } from "../support/process.js";
import { until } from "../support/until.js";
import { $ } from "./support.js";

const REFUND = `
name: 退款
steps:
  quote: { capability: echo, input: { order: 9007199254740993, amount: "${$("input.amount")}" } }
  pay: { capability: echo, needs: quote, input: "${$("steps.quote")}" }
output: ${$("steps.pay")}
`;

let mesh;
let url;
beforeAll(async () => {
  mesh = await testMesh();
  [{ url }] = await Promise.all([
    startSidecar(mesh.broker),
    mesh.join({ agentId: "echo", capabilities: { echo: (input) => input } }),
  ]);
});

const http = (method, path, body?) =>
  fetch(url + path, { method, body, headers: { authorization: `Bearer ${TOKEN}` } });
const json = async (...request) => (await http(...request)).json();
const cli = (...args) => runCli(args, { env: mesh.broker.env });

function fileOf(text) {
  const path = join(tempDir(), "flow.yaml");
  writeFileSync(path, text);
  return path;
}

test("over HTTP, a workflow is checked, saved, run, followed, resumed and deleted", async () => {
  expect(await json("POST", "/v1/workflows/validate", REFUND)).toEqual({
    name: "退款",
    steps: ["quote", "pay"],
    edges: [{ from: "quote", to: "pay" }],
  });
  const refused = await json("POST", "/v1/runs", JSON.stringify({ workflow: REFUND.replace("needs", "neds") }));
  expect(refused).toMatchObject({ status: 400, detail: expect.stringContaining("workflow:5:28") });
  expect(await json("PUT", "/v1/workflows/退款", REFUND)).toEqual({ name: "退款", version: 1, changed: true });
  expect(await json("GET", "/v1/workflows")).toMatchObject({ workflows: [{ name: "退款", versions: [1], steps: 2 }] });
  expect(await (await http("GET", "/v1/workflows/退款@1")).text()).toContain('"order":9007199254740993');

  const started = await http(
    "POST",
    "/v1/runs?priority=high",
    '{"workflow":"退款","input":{"amount":1.10},"break_before":["pay"]}',
  );
  expect(started.status).toBe(202);
  const { id } = await started.json();
  await until(async () => (await json("GET", `/v1/runs/${id}`)).state === "input_required");
  const events = await http("GET", `/v1/runs/${id}/events`);
  expect(await json("DELETE", "/v1/workflows/退款")).toEqual({ name: "退款", deleted: [1] });
  await http("POST", `/v1/runs/${id}/resume`);
  const views = [...(await events.text()).matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
  expect([views[0], views.at(-1)]).toMatchObject([
    { version: 1, priority: 8, steps: [{ state: "completed" }, { state: "paused" }] },
    { state: "completed", phase: "ended" },
  ]);
  expect(await (await http("GET", `/v1/tasks/${id}/result`)).text()).toBe('{"order":9007199254740993,"amount":1.1}');
  expect(await (await http("GET", `/v1/runs/${id}`)).text()).toContain('"input":{"amount":1.10}');
  expect(await json("GET", "/v1/runs?workflow=退款")).toMatchObject({ runs: [{ id, kind: "run" }] });
  expect((await http("GET", "/v1/workflows/退款")).status).toBe(404);
  expect(Object.keys((await json("GET", "/openapi.json")).paths)).toContain("/v1/runs/{id}/resume");
});

test("a saved workflow is not deleted from under a workflow or a schedule that uses it", async () => {
  const put = (path, body) => http("PUT", `/v1/${path}`, JSON.stringify(body));
  const remove = (path) => json("DELETE", `/v1/${path}`);
  for (const input of [1, 2, 3])
    await put("workflows/part", { name: "part", steps: { a: { capability: "x", input } } });
  await put("workflows/whole", { name: "whole", steps: { a: { workflow: "part@1" } } });
  await put("schedules/yearly", { every: "365d", workflow: "whole" });
  expect(await remove("workflows/part@2")).toEqual({ name: "part", deleted: [2] });
  expect((await remove("workflows/part")).detail).toMatch(/workflow "whole" uses "part@1"/);
  expect((await remove("workflows/whole@1")).detail).toMatch(/schedule "yearly" uses "whole"/);
  await remove("schedules/yearly");
  await remove("workflows/whole");
  expect(await remove("workflows/part")).toEqual({ name: "part", deleted: [1, 3] });
});

test("an attached SDK runs, inspects and resumes a workflow", async () => {
  const run = await (await attachTo(url)).run(REFUND, { amount: 5 }, { breakBefore: ["pay"] });
  await reaches(run, "input_required");
  const quote = { order: 9007199254740993n, amount: 5 };
  expect(await run.inspect()).toMatchObject({
    workflow: "退款",
    input: { amount: 5 },
    steps: [{ result: quote }, { state: "paused" }],
  });
  await run.resume("pay");
  expect(await run.result()).toEqual(quote);
});

test("`run` shows each step as it goes, and waits through an approval", async () => {
  const path = fileOf(`\uFEFF${REFUND.replace("needs:", "approval: true, needs:").replaceAll("\n", "\r\n")}`);
  const run = launchCli(["run", path, '{"amount":7}'], { env: mesh.broker.env });
  const [, id] = await run.waitFor(/pay +awaiting approval.*workflow approve (\w+) pay/);
  expect(run.output()).toMatch(/quote +completed +echo:default/);
  expect((await cli("workflow", "inspect", id)).stdout).toMatch(/quote +completed .*"amount":7/);
  expect((await cli("workflow", "approve", id)).code).toBe(0);
  expect(await run.exited).toBe(0);
  expect(run.stdout()).toBe('{\n  "order": 9007199254740993,\n  "amount": 7\n}\n');
});

test("the commands save a workflow and run it by name, and say what is wrong with a file or a run", async () => {
  const [saved, invalid] = await Promise.all([
    cli("workflow", "save", fileOf(REFUND), "--name", "refund"),
    cli("workflow", "validate", fileOf(REFUND.replace("needs: quote", "needs: qoute"))),
  ]);
  expect(saved.stdout).toBe("Saved refund@1.\n");
  expect(invalid).toMatchObject({ code: 1, stderr: expect.stringMatching(/flow.yaml:5:28: .*Did you mean "quote"/) });
  const [shown, failed] = await Promise.all([cli("workflow", "show", "refund"), cli("run", "refund@1", "{}")]);
  expect(shown.stdout).toContain("order: 9007199254740993");
  expect(failed).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/The step "quote" failed: .*input has no "amount"/),
  });
});
