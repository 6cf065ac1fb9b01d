import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { startA2aAgent } from "../support/a2a-agent.mjs";
import { adaptedSidecar, apiOf, openAdapted } from "../support/adapted.js";
import { cleanUp, tempDir } from "../support/cleanup.js";
import { failureOf, reaches, testMesh } from "../support/mesh.js";
import { launchCli } from "../support/process.js";
import { freePort, until } from "../support/until.js";

let mesh;
let caller;

async function agentOf(options = {}) {
  const agent = await startA2aAgent(options);
  cleanUp(() => agent.close());
  return agent;
}

async function joined(prefix: string, options = {}, fields = {}) {
  const agent = await agentOf(options);
  const sidecar = await adaptedSidecar(mesh.broker, { agent_id: prefix, a2a: agent.url, prefix, ...fields });
  return Object.assign(agent, { sidecar });
}

async function holding(agent, capability: string, options = {}) {
  const task = await caller.submit(capability, "hold", options);
  await reaches(task, "ack_received");
  // A chunk is stored after the remote task's id.
  for await (const event of task.events()) if (event.type === "chunk") break;
  return { task, remoteId: agent.started.at(-1).taskId };
}

beforeAll(async () => {
  mesh = await testMesh({ lease: "1s" });
  caller = await mesh.join();
});

describe.each([
  ["current", { version: "1.0" }],
  ["old", { version: "0.3" }],
  ["polled", { streaming: false }],
])("an agent on the A2A SDK (%s)", (name, options) => {
  const shout = `${name}.shout`;
  let agent;
  beforeAll(async () => {
    agent = await joined(name, options);
  });

  test("is called by capability, with text or data, under the caller's trace", async () => {
    expect(await caller.call(shout, "quiet 你好")).toBe("QUIET 你好");
    expect(await caller.call(shout, { text: "quiet" })).toBe("QUIET");
    expect(await caller.call(shout, "hi")).toBe("hello");
    expect(await caller.call(shout, "count")).toBe("一二三");
    const task = await caller.submit(shout, { n: 1 });
    const { echo, traceparent } = await task.result();
    expect([echo, traceparent.split("-")[1]]).toEqual([{ n: 1 }, task.traceId]);
    expect(agent.started.at(-1).metadata).toEqual({ skillId: "shout" });
  });

  test("fails with its own reason, and runs once", async () => {
    const before = agent.started.length;
    expect(await failureOf(caller.call(shout, "fail"))).toMatchObject({
      code: "AGENT_ERROR",
      message: expect.stringContaining("Out of paper"),
    });
    expect(agent.started.length).toBe(before + 1);
  });

  test("asks a task's caller, and tells a call that it cannot", async () => {
    const task = await caller.submit(shout, "ask");
    await reaches(task, "input_required");
    expect((await task.status()).questions).toMatchObject([{ question: "Which city?" }]);
    await task.answer("杭州");
    expect(await task.result()).toBe("Sunny in 杭州");
    expect((await failureOf(caller.call(shout, "ask"))).message).toMatch(/Which city.*as a task/);
    expect(agent.cancelled).toContain(agent.started.at(-1).taskId);
  });

  test("is cancelled with the task", async () => {
    const task = await caller.submit(shout, "hold");
    await reaches(task, "ack_received");
    await task.cancel();
    await until(() => agent.cancelled.includes(agent.started.at(-1).taskId));
  });
});

test("artifact pieces are chunks, and a broken stream loses nothing", async () => {
  const agent = await joined("flaky");
  const chunks = [];
  for await (const chunk of caller.stream("flaky.shout", "count")) chunks.push(chunk);
  expect(chunks).toEqual(["一", "二", "三"]);

  const { task } = await holding(agent, "flaky.shout");
  agent.dropConnections();
  agent.release();
  expect(await task.result()).toBe("released");
  expect([agent.started.length, (await task.status()).attempt]).toEqual([2, 1]);
});

test("after its sidecar is killed, the next one resumes the remote task and starts no second", async () => {
  const agent = await agentOf({ token: "s3cret" });
  const file = join(tempDir(), "agent.yaml");
  writeFileSync(file, `agent_id: crier\na2a: ${agent.url}\nheaders: { Authorization: Bearer $CRIER_TOKEN }\n`);
  const first = launchCli(["sidecar", file, "--port", "0"], { env: { ...mesh.broker.env, CRIER_TOKEN: "s3cret" } });
  await first.waitFor("is ready");
  const { task } = await holding(agent, "shout", { backoff: ["10ms"] });
  first.kill("SIGKILL");
  await adaptedSidecar(mesh.broker, { agent_id: "crier", a2a: agent.url, headers: { Authorization: "Bearer s3cret" } });
  await until(async () => (await task.status()).attempt === 2);
  agent.release();
  expect(await task.result()).toBe("released");
  expect([agent.started.length, agent.cancelled]).toEqual([1, []]);
});

test("a lost task is not repeated by another kind of agent, or by one that has forgotten it", async () => {
  const agent = await joined("lost");
  const { task } = await holding(agent, "lost.shout", { backoff: ["10ms"] });
  let runs = 0;
  const backup = await mesh.join({ agentId: "spare", tier: "backup", capabilities: { "lost.shout": () => ++runs } });
  await agent.sidecar.close(0);
  expect([(await failureOf(task.result())).code, runs]).toEqual(["OUTCOME_UNKNOWN", 0]);
  await backup.close();

  const forgetful = await joined("amnesia");
  const second = await holding(forgetful, "amnesia.shout", { backoff: ["10ms"] });
  await forgetful.close();
  const reborn = await agentOf({ port: Number(new URL(forgetful.url).port) });
  expect([(await failureOf(second.task.result())).code, reborn.started]).toEqual(["OUTCOME_UNKNOWN", []]);
});

test("64-bit integers survive the link and the gateway", async () => {
  const gateway = await apiOf(mesh.broker);
  await mesh.join({ agentId: "echo", capabilities: { echo: (input) => input } });
  await until(() => gateway.sidecar.directory.offering("echo").size);
  await adaptedSidecar(mesh.broker, { a2a: `${gateway.url}/a2a/echo`, headers: gateway.headers, prefix: "looped" });
  const input = { id: 9223372036854775807n, list: [-9007199254740993n], text: "9223372036854775807" };
  expect(await caller.call("looped.echo", input)).toEqual(input);
});

test("a start that cannot work says why", async () => {
  const { url } = await agentOf({ token: "s3cret" });
  const headers = { Authorization: "Bearer s3cret" };
  await expect(openAdapted({ a2a: url })).rejects.toThrow(/answered 401.*headers/);
  await expect(openAdapted({ a2a: url, headers, allow: "whisper" })).rejects.toThrow(
    /"whisper" matches no skill.*shout/,
  );
  await expect(openAdapted({ a2a: url, headers, capabilities: ["shuot"] })).rejects.toThrow('"shuot" is not offered');
  await expect(openAdapted({ a2a: `http://127.0.0.1:${await freePort()}` })).rejects.toThrow("Nothing answers");
});
