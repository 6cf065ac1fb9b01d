// Programs as users write them, against the built package.
import { existsSync, readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { startTestMesh, type TestMesh } from "../../sdk/testing.js";
import { cleanUp } from "../support/cleanup.js";
import { launch } from "../support/process.js";
import { until } from "../support/until.js";

let testMesh: TestMesh;
beforeAll(async () => {
  testMesh = await startTestMesh();
  cleanUp(() => testMesh.close());
});

/** As in the shell of someone who also works on a remote mesh. */
const REMOTE = { NATS_CA: "/no/ca.pem", NATS_CERT: "/no/cert.pem", NATS_KEY: "/no/key.pem" };

const runProgram = (source) =>
  launch(process.execPath, ["--input-type=module", "-e", source], { env: { ...REMOTE, ...testMesh.env } });

test("the README's first example runs as it stands, prints what it says and ends by itself", async () => {
  const [, source] = readFileSync("README.md", "utf8").match(/```ts\n(.*?)```/s);
  const program = runProgram(source);
  expect(await program.exited, program.output()).toBe(0);
  expect(program.stdout()).not.toBe("");
  for (const [, promised] of source.matchAll(/console\.log.*\/\/ (.*)/g)) expect(program.stdout()).toContain(promised);
});

const agent = (name, prelude = "") => `
  import { once } from "node:events";
  import { connect } from "agent-reach";
  ${prelude}
  await connect({ agentId: "${name}", capabilities: { async ${name}() {
    console.log("working");
    return String(await once(process.stdin, "data"));
  } } });
  console.log("ready");`;

test("on SIGTERM an agent leaves the index, finishes its task and exits with 0", async () => {
  const program = runProgram(agent("graceful"));
  const mesh = await testMesh.connect();
  await program.waitFor("ready");
  const task = await mesh.submit("graceful");
  await program.waitFor("working");
  program.kill("SIGTERM");
  const takesWork = ({ agent_id, status }) => agent_id.startsWith("graceful:") && status === "active";
  await until(async () => !(await mesh.agents()).some(takesWork));
  program.stdin.write("finished");
  expect([await task.result(), await program.exited]).toEqual(["finished", 0]);
});

test("a program that listens for SIGTERM keeps control", async () => {
  const program = runProgram(agent("stubborn", 'process.once("SIGTERM", () => console.log("mine"));'));
  const mesh = await testMesh.connect();
  await program.waitFor("ready");
  program.kill("SIGTERM");
  await program.waitFor("mine");
  program.stdin.write("still here");
  expect(await mesh.call("stubborn")).toBe("still here");
});

test("a test mesh can deliver idempotent work twice, and leaves nothing behind", async () => {
  const twice = await startTestMesh({ deliverTwice: true });
  cleanUp(() => twice.close());
  const orders = [];
  const order = (item, { emit }) => emit("ordered").then(() => orders.push(item));
  const mesh = await twice.connect({ capabilities: { careless: { idempotent: true, handler: order }, single: order } });
  const chunks = [];
  await mesh.call("careless", "tea", { onChunk: (chunk) => chunks.push(chunk) });
  await mesh.call("single", "rice");
  expect([orders, chunks]).toEqual([["tea", "tea", "rice"], ["ordered"]]);
  await twice.close();
  expect(existsSync(twice.dir)).toBe(false);
  await expect(mesh.call("single")).rejects.toMatchObject({ name: "ReachError" });
});
