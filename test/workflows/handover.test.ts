import { beforeAll, describe, expect, test } from "vitest";
import { Payload } from "../../protocol/payload.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { cleanUp } from "../support/cleanup.js";
import { aborted, failureOf, range, reaches, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";
import { $ } from "./support.js";

const twoSteps = (capability) => ({
  steps: {
    first: { capability, input: $("input"), backoff: "0ms" },
    second: { capability, needs: "first", input: { name: `${$("steps.first.name")}2` } },
  },
  output: $("steps.second.name"),
});

/** A sidecar that drives runs of `twoSteps`. */
async function driverOn(mesh, capability) {
  const sidecar = await Sidecar.start({ location: { dir: mesh.broker.dir } });
  cleanUp(() => sidecar.close(0));
  const start = async (input) => (await sidecar.runs.start(twoSteps(capability), Payload.fromValue(input))).id;
  const result = async (id) => (await sidecar.tasks.result(id)).result.value;
  const isHanded = async (id) => (await journeys(sidecar, id))[0][0].handed === true;
  return {
    sidecar,
    start,
    result,
    /** Runs quick steps until one is handed over. */
    warm: () =>
      until(async () => {
        await Promise.all(range(30).map(async (name) => result(await start({ name }))));
        const probe = await start({ name: "probe" });
        await result(probe);
        return isHanded(probe);
      }),
  };
}

/** The records of each of a run's steps. */
async function journeys({ context }, run) {
  const byId = new Map();
  for await (const { task } of context.store.history("*")) {
    if (task.work.parent_id === run) byId.set(task.work.message_id, [...(byId.get(task.work.message_id) ?? []), task]);
  }
  return [...byId.values()];
}

describe("a step that is handed over", () => {
  let mesh;
  beforeAll(async () => {
    mesh = await testMesh({ lease: "1s" });
  });

  test("is stored as a claim and an outcome, and can fail, ask and be cancelled like any other", async () => {
    const stops = [];
    const step = (input, ctx) => {
      if (input.name === "bad") throw new Error("refused");
      if (input.name === "asks") return ctx.ask("Which?").then((name) => ({ name }));
      return input.name === "long" ? aborted(ctx.signal).catch(({ code }) => stops.push(code)) : input;
    };
    const member = await mesh.join({ agentId: "step:t:1", capabilities: { step } });
    const driver = await driverOn(mesh, "step");
    const steps = await until(async () => {
      await driver.warm();
      const id = await driver.start({ name: "中文" });
      expect(await driver.result(id)).toBe("中文2");
      const found = await journeys(driver.sidecar, id);
      return found.every(([first]) => first.handed) && found;
    });
    const claimAndOutcome = ["submit ack_received", "complete completed"];
    expect(steps.map((records) => records.map(({ event, state }) => `${event} ${state}`))).toEqual([
      claimAndOutcome,
      claimAndOutcome,
    ]);
    const first = await member.task(steps[0][0].work.message_id).status({ input: true });
    expect(first).toMatchObject({ attempt: 1, input: { name: "中文" }, result: { name: "中文" } });

    const [bad, asks, long] = await Promise.all(["bad", "asks", "long"].map((name) => driver.start({ name })));
    expect((await failureOf(driver.result(bad))).message).toContain("refused");
    const asking = member.task((await journeys(driver.sidecar, asks))[0][0].work.message_id);
    await reaches(asking, "input_required");
    await asking.answer("this");
    expect(await driver.result(asks)).toBe("this2");
    await driver.sidecar.tasks.cancel(long);
    await until(() => stops.length > 0);
    expect(stops).toEqual(["CANCELLED"]);
  });

  test("runs once if its driver is lost before the agent hears of the claim", async () => {
    const starts = [];
    const once = (input) => starts.push(input.name) && input;
    await mesh.join({ agentId: "once:t:1", capabilities: { once } });
    const driver = await driverOn(mesh, "once");
    await driver.warm();
    const { context, broker } = driver.sidecar;
    let lost;
    context.store.listeners.push(({ task }) => {
      if (task.handed && task.on_end.task.step === "first") lost = broker.nc.close();
    });
    const id = await until(async () => {
      starts.length = 0;
      const run = await driver.start({ name: "last" });
      return lost ? run : void (await driver.result(run));
    });
    expect(await (await mesh.join()).task(id).result()).toBe("last2");
    expect(starts).toEqual(["last", "last2"]);
  });

  test("is taken over if its driver and its agent are both lost", async () => {
    const spawn = (n) => mesh.spawnAgent({ agentId: `both:t:${n}`, capabilities: { both: { idempotent: true } } });
    const doomed = await spawn(1);
    const driver = await driverOn(mesh, "both");
    await driver.warm();
    const id = await driver.start({ name: "last", die: true, later: { die: false } });
    await driver.sidecar.broker.nc.close();
    await doomed.waitFor("start last");
    const heir = await spawn(2);
    expect(await (await mesh.join()).task(id).result()).toBe("last2");
    expect(heir.stdout()).toContain("start last 2");
  });
});
