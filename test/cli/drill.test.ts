import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { verdictOn } from "../../cli/drill/verdict.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "../support/cleanup.js";
import { gate, range, testMesh } from "../support/mesh.js";
import { launchCli, runCli } from "../support/process.js";
import { until } from "../support/until.js";

let mesh;
let operator;
const hold = gate();
const isDrained = (agent) => operator.directory.sync().then(() => operator.directory.catalog.isDrained(agent));
const drill = (...args) => runCli(["drill", ...args], { env: mesh.broker.env });

async function startDrill() {
  const cli = launchCli(["drill", "work:t:main", "--yes", "--for", "5m"], { env: mesh.broker.env });
  await until(() => isDrained("work:t:main"));
  return cli;
}

beforeAll(async () => {
  mesh = await testMesh({ lease: "1s", heartbeat: "200ms" });
  const offer = (handler, ...constraints) => ({ work: { handler, constraints } });
  await Promise.all([
    mesh.join({ agentId: "work:t:main", capacity: 1, capabilities: offer(() => hold.opened, "n>=0") }),
    mesh.join({ agentId: "work:t:spare", tier: "backup", capabilities: offer(() => "spare", "n>=0") }),
    mesh.join({ agentId: "wide:t:1", capabilities: { wide: () => 1 } }),
    mesh.join({ agentId: "narrow:t:1", capabilities: { wide: { handler: () => 1, constraints: ["n=1"] } } }),
  ]);
  operator = await Sidecar.start({ location: { dir: mesh.broker.dir }, chores: false });
  cleanUp(() => operator.close(0));
});

test("it changes nothing without --yes, or for an agent that no other can replace", async () => {
  const [plan, refusal] = await Promise.all([drill("work:t:main"), drill("wide:t:1", "--yes", "--json")]);
  expect([plan.code, refusal.code]).toEqual([0, 1]);
  expect(plan.stdout).toMatch(/work +work:t:spare +fails as OUTCOME_UNKNOWN/);
  expect(JSON.parse(refusal.stdout)).toMatchObject({ cover: [{ capability: "wide", stand_ins: [] }], drill: null });
  for (const { stderr } of [plan, refusal]) expect(stderr).toContain("Nothing was changed");
});

test("queued tasks move, running work goes on, and the agent is resumed", async () => {
  const caller = await mesh.join();
  const [running, ...queued] = await Promise.all(range(4).map((n) => caller.submit("work", { n })));
  await until(async () => (await running.status()).agent);
  const call = ["--call", "work", "--payload", '{"n":9}'];
  const { code, stdout } = await drill("work:t:main", "--yes", "--for", "2500ms", "--json", ...call);
  expect(JSON.parse(stdout).drill).toMatchObject({ in_hand: 1, queued: 3, call: { agent: "work:t:spare" } });
  expect(JSON.parse(stdout).drill).toMatchObject({ verdict: "moved", started_elsewhere: 3, idle_after_ms: null });
  expect([code, await isDrained("work:t:main")]).toEqual([0, false]);
  hold.open("main");
  const results = await Promise.all([running, ...queued].map((task) => task.result()));
  expect(results).toEqual(["main", "spare", "spare", "spare"]);
});

test("work that names the agent is not failed, and ends the drill as stuck", async () => {
  const target = "named:t:main";
  const [caller] = await Promise.all([
    mesh.join({ agentId: target, capabilities: { named: () => 1 } }),
    mesh.join({ agentId: "named:t:spare", capacity: 2, tier: "backup", capabilities: { named: () => gate().opened } }),
  ]);
  const seesDrain = async () => (await caller.agents()).some((card) => card.agent_id === target && card.drained);
  async function drillWith(work) {
    const drilling = drill(target, "--yes", "--for", "5m", "--json");
    await until(seesDrain);
    await work();
    const { code, stdout } = await drilling;
    expect([code, JSON.parse(stdout).drill.verdict]).toEqual([1, "stuck"]);
    return JSON.parse(stdout).drill;
  }

  const byTask = await drillWith(async () => {
    await Promise.all(range(9).map((n) => caller.submit("named", n)));
    expect(await (await caller.submit("named", {}, { target })).result()).toBe(1);
  });
  expect(byTask.unplaced).toBe(1);
  const byCall = await drillWith(async () => {
    while (await seesDrain()) await sleep(20, expect(await caller.call("named", {}, { target })).toBe(1));
  });
  expect(byCall.still_reached_it).toBeGreaterThan(0);

  expect(verdictOn({ ...byTask, unplaced: 0 })).toBe("overloaded");
  expect(verdictOn({ ...byTask, unplaced: 0, ended_elsewhere: 5, failed_elsewhere: 3 })).toBe("failing");
});

test("Ctrl-C lifts the drill's drain", async () => {
  const cli = await startDrill();
  cli.kill("SIGINT");
  expect([await cli.exited, await isDrained("work:t:main")]).toEqual([130, false]);
});

test("a drill's drain ends by itself, excludes a second drill, and leaves an operator's own drain alone", async () => {
  const admin = (verb, target, until?) => operator.directory.admin(verb, { target, until });
  const later = operator.clock.now() + 60_000;
  await admin("drain", "wide:t:1", later);
  await expect(admin("drain", "narrow:t:1", later)).rejects.toMatchObject({ code: "CONFLICT" });
  await admin("drain", "wide:t:1");
  await admin("resume", "wide:t:1", later);
  await admin("drain", "narrow:t:1", operator.clock.now());
  await until(async () => !(await isDrained("narrow:t:1")));
  expect(await isDrained("wide:t:1")).toBe(true);
});
