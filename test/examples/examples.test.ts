// The examples, and the agents that `agent-reach new` writes, as they stand.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { transformSync } from "rolldown/utils";
import { beforeAll, expect, test } from "vitest";
import { launchPythonAgent } from "../python/support.js";
import { tempDir } from "../support/cleanup.js";
import { failureOf, testMesh } from "../support/mesh.js";
import { launch, runCli } from "../support/process.js";
import { until } from "../support/until.js";

let broker, mesh;
beforeAll(async () => {
  const started = await testMesh({ lease: "2s" });
  broker = started.broker;
  mesh = await started.join();
});

async function launchNode(args: string[], env = {}) {
  const program = launch(process.execPath, args, { env: { ...broker.env, ...env } });
  await program.waitFor(/(is|are) ready/);
  return program;
}

test("the FastAPI application takes work from the mesh, and sends work from a route", async () => {
  const uvicorn = ["-m", "uvicorn", "app:app", "--app-dir", "examples/fastapi-agent", "--port", "0"];
  const server = await launchPythonAgent(broker, "helpdesk:support:1", uvicorn);
  const [, url] = await server.waitFor(/running on (\S+) /);

  const first = { number: 1, title: "打印机坏了", urgent: true };
  expect(await mesh.call("ticket.create", { title: "打印机坏了", urgent: true })).toEqual(first);
  expect(await failureOf(mesh.call("ticket.create", { title: "" }))).toMatchObject({ code: "INVALID_INPUT" });

  const request = { method: "POST", headers: { "content-type": "application/json" }, body: '{"title":"No tea"}' };
  const { task } = await (await fetch(`${url}/tickets`, request)).json();
  const both = [first, await mesh.task(task).result()];
  expect(both[1]).toEqual({ number: 2, title: "No tea", urgent: false });
  expect([await mesh.call("ticket.list"), await (await fetch(`${url}/tickets`)).json()]).toEqual([both, both]);
});

test("the LangGraph agent uses its tool and reports its tokens", async () => {
  await launchNode(["examples/langgraph-agent/agent.mjs"], { LANGSMITH_TRACING: "false" });
  const task = await mesh.submit("shop.ask", { question: "How much is left of the 龙井?" });
  expect(await task.wait("50s")).toMatchObject({ result: "We have 3 of 龙井.", usage: { tokens: 50 } });
});

test("the sales report goes to the backup when the primary writer is killed in the middle of it", async () => {
  const [primary, backup] = await Promise.all([
    launchNode(["examples/sales-report/writer.mjs"], { THINKING_MS: "600000" }),
    launchNode(["examples/sales-report/writer.mjs", "backup"]),
    launchNode(["examples/sales-report/analysts.mjs"]),
  ]);
  const run = await mesh.run(readFileSync("examples/sales-report/workflow.yaml", "utf8"), {
    regions: ["华南", "华东"],
  });
  await primary.waitFor("Writing a report");
  expect(backup.stdout()).not.toContain("Writing");
  primary.kill("SIGKILL");
  expect(await run.result()).toEqual({ text: "Sales came to 5500, led by 华东.", writer: "backup" });
});

async function expectGreetings(type: string) {
  const offersThem = ({ agent_id, capabilities }) => agent_id.startsWith(`${type}:`) && capabilities.length > 0;
  const { agent_id: target } = await until(async () => (await mesh.agents()).find(offersThem));
  expect(await mesh.call("greet", { name: "Ada" }, { target })).toEqual({ text: "Hello, Ada" });
  expect(await mesh.call("greet_all", { names: ["林", "Bo"] }, { target })).toEqual(["Hello, 林", "Hello, Bo"]);
}

test("`new` writes a TypeScript agent that works", async () => {
  const folder = join(tempDir(), "my projects", "greeter");
  expect(await runCli(["new", folder])).toMatchObject({ code: 0, stdout: expect.stringContaining("npm start") });

  // What `npm install` and `tsc` would do. The package check runs the real ones.
  const { dependencies } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(dependencies["agent-reach"].replace("file:", ""), join(folder, "node_modules/agent-reach"));
  symlinkSync(resolve("node_modules/zod"), join(folder, "node_modules/zod"));
  writeFileSync(
    join(folder, "agent.js"),
    transformSync("agent.ts", readFileSync(join(folder, "agent.ts"), "utf8")).code,
  );

  const agent = await launchNode([join(folder, "agent.js")]);
  await expectGreetings("greeter");
  agent.kill();
  expect(await agent.exited).toBe(0);
});

test("`new --python` writes a Python agent that works, and overwrites nothing", async () => {
  const folder = join(tempDir(), "问候");
  expect((await runCli(["new", folder, "--python"])).code).toBe(0);
  const agent = await launchPythonAgent(broker, "问候:default:1", [join(folder, "agent.py")]);

  const [again, misnamed] = await Promise.all([runCli(["new", folder, "--python"]), runCli(["new", `${folder} 2`])]);
  expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining("would overwrite") });
  expect(misnamed).toMatchObject({ code: 1, stderr: expect.stringContaining("cannot be an agent's name") });
  await agent.waitFor("is ready");
  await expectGreetings("问候");
});
