import { expect, test } from "vitest";
import { BrokerClock } from "../../broker/clock.js";
import { TASK_STREAM } from "../../broker/layout.js";
import { createLog } from "../../broker/log.js";
import { readSettings } from "../../broker/provision.js";
import { Payload } from "../../protocol/payload.js";
import { cleanTasks } from "../../registry/cleaner.js";
import { operatorOf } from "../registry/support.js";
import { connectionTo } from "../support/broker.js";
import { range, reaches, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { $ } from "./support.js";

const RUNS = 200;
const KILLS = 5;

const step = (name, needs, sleep) => ({
  capability: "work",
  needs,
  retries: 20,
  backoff: "0ms",
  input: { name: `${needs.map((one) => $(`steps.${one}.name`)).join("+") || $("input")}>${name}`, sleep },
});
const DIAMOND = {
  steps: { a: step("a", [], 40), b: step("b", ["a"], 10), c: step("c", ["a"], 60), d: step("d", ["b", "c"], 20) },
  output: $("steps.d.name"),
};

test("with the registry down and sidecars killed at random, 200 runs end right and no stored result is made again", async () => {
  const mesh = await testMesh({ lease: "1s" });
  const everyone = [];
  const spawn = async () => {
    const options = {
      agentId: `worker:crash:${everyone.length}`,
      capacity: 8,
      capabilities: { work: { idempotent: true } },
    };
    const starting = mesh.spawnAgent(options);
    everyone.push(starting);
    return starting;
  };
  const alive = await Promise.all(range(3).map(spawn));
  await mesh.registry.close();
  // It takes no chores, so only the processes that get killed advance the runs.
  const caller = await operatorOf(mesh.broker);

  const receipts = [];
  let seed = 20270102;
  for (const wave of range(KILLS)) {
    seed = (seed * 48271) % 2147483647;
    const victim = alive[seed % alive.length];
    const lines = () => victim.stdout().split("\n").length;
    const before = lines();
    const size = RUNS / KILLS;
    receipts.push(
      ...(await Promise.all(range(size).map((at) => caller.runs.start(DIAMOND, Payload.fromValue(wave * size + at))))),
    );
    await until(() => lines() > before + 2 + (seed % 20), "the victim to be at work");
    victim.kill("SIGKILL");
    alive[seed % alive.length] = await spawn();
  }

  const outputs = await Promise.all(receipts.map(async ({ id }) => (await caller.tasks.result(id)).result.value));
  expect(outputs).toEqual(range(RUNS).map((n) => `${n}>a>b+${n}>a>c>d`));

  // Each step is one task, and the attempt whose result is stored is the last that any agent started.
  const stored = new Map();
  for await (const { task, body } of caller.context.store.history("*")) {
    if (task.kind === "run" || task.state !== "completed") continue;
    const { name, attempt } = JSON.parse(body);
    expect(stored.has(name)).toBe(false);
    stored.set(name, attempt);
  }
  expect(stored.size).toBe(4 * RUNS);
  const starts = (await Promise.all(everyone)).flatMap((agent) => [
    ...agent.stdout().matchAll(/^start (\S+) (\d+)$/gm),
  ]);
  expect(new Set(starts.map(([line]) => line)).size).toBe(starts.length);
  expect(starts.filter(([, name, attempt]) => Number(attempt) > stored.get(name))).toEqual([]);
  expect(starts.length).toBeGreaterThan(4 * RUNS);
});

test("a paused run outlives the retention and a restart of the broker, and the cleaner goes on once it has ended", async () => {
  const mesh = await testMesh({ lease: "1s" }, { registry: false });
  const agent = await mesh.join({ agentId: "echo", capabilities: { echo: (input) => input } });
  const steps = { a: { capability: "echo", input: "early" }, ok: { approval: true, needs: "a" } };
  const run = await agent.run({ steps, output: $("steps.a") });
  await reaches(run, "input_required");
  await run.answer(false);
  await reaches(run, "failed");
  await run.retry();
  await reaches(run, "input_required");
  await mesh.broker.restart();

  const broker = await connectionTo(mesh.broker, { role: "registry" });
  const settings = { ...(await readSettings(broker)), retention: 1 };
  const clean = () => cleanTasks(broker, settings, new BrokerClock(broker), createLog({}));
  await clean();
  await run.answer(true);
  expect(await run.result()).toBe("early");
  await until(async () => {
    await clean();
    return !(await broker.jsm.streams.info(TASK_STREAM, { subjects_filter: "reach.run.*" })).state.subjects;
  });
});
