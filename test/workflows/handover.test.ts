import { beforeAll, describe, expect, test, vi } from "vitest";
import { storageUnavailable } from "../../broker/stream-reader.js";
import { Writer } from "../../broker/writer.js";
import { Payload } from "../../protocol/payload.js";
import { askKeeper } from "../../sidecar/keeper/ask.js";
import { Sidecar } from "../../sidecar/sidecar.js";
import { TaskWorker } from "../../sidecar/tasks/worker.js";
import { Driver } from "../../sidecar/workflows/driver.js";
import { cleanUp } from "../support/cleanup.js";
import { aborted, failureOf, gate, range, reaches, testMesh } from "../support/mesh.js";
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
        const probe = await start({ name: "probe" });
        await result(probe);
        if (await isHanded(probe)) return true;
        await Promise.all(range(25).map(async (name) => result(await start({ name }))));
      }),
  };
}

/** The records of each of a run's steps. */
async function journeys({ context }, run) {
  const byId = new Map();
  const { task: record, seq } = await context.store.read(run);
  for await (const { task } of context.store.history("*", record.input_seq ?? seq)) {
    if (task.work.parent_id === run) byId.set(task.work.message_id, [...(byId.get(task.work.message_id) ?? []), task]);
  }
  return [...byId.values()];
}

let mesh;
beforeAll(async () => {
  mesh = await testMesh({ lease: "1s" });
});

describe("a step that is handed over", () => {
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

describe("a handed step whose run is held up", () => {
  /** Passes the first commit that `matches` to `instead`, with a way to make it. */
  function intercept({ context: { store } }, matches, instead) {
    const { commit } = Writer.prototype;
    store.writer.commit = (writes, persistent) => {
      const make = () => commit.call(store.writer, writes, persistent);
      if (!writes.some(matches)) return make();
      store.writer.commit = commit;
      return instead(make, writes);
    };
  }

  test("does not start after a cancel that came while its agent was blocked, and keeps no lease once ended", async () => {
    const agent = await mesh.spawnAgent({ agentId: "blocks:t:1", capacity: 1, capabilities: { blocks: {} } });
    const driver = await driverOn(mesh, "blocks");
    const { runs, tasks } = driver.sidecar;
    let tries = 0;
    const behind = await until(async () => {
      await driver.warm();
      const name = `behind${++tries}`;
      const steps = {
        blocker: { capability: "blocks", input: { name: `blocker${tries}`, block: 400 } },
        behind: { capability: "blocks", input: { name } },
      };
      const { id } = await runs.start({ steps }, Payload.NULL);
      await agent.waitFor(`start blocker${tries} `);
      await tasks.cancel(id);
      const inTime = !agent.stdout().includes(`end blocker${tries} `);
      await driver.result(await driver.start({ name: `after${tries}` }));
      await agent.waitFor(`start after${tries} `);
      return inTime && (await journeys(driver.sidecar, id)).every(([first]) => first.handed) && name;
    });
    expect(agent.starts(behind)).toBe(0);

    // A lease that outlived its task would stop the heartbeats at that task's timeout.
    const { id } = await tasks.submit("blocks", Payload.fromValue({ name: "ended" }));
    await tasks.result(id);
    const call = driver.sidecar.call("blocks", Payload.fromValue({ name: "call", block: 150 }));
    await agent.waitFor("start call");
    const answer = await askKeeper(driver.sidecar.context, { agent_id: "blocks:t:1" }, { task: id }, 10_000);
    expect(answer.holds).toBe(false);
    await call;
  });

  test("runs once if its claim is stored after its agent has stopped waiting for it", async () => {
    const starts = [];
    await mesh.join({ agentId: "late:t:1", capabilities: { late: (input) => starts.push(input.name) && input } });
    const driver = await driverOn(mesh, "late");
    await driver.warm();
    const gaveUp = vi.spyOn(TaskWorker.prototype, "remove");
    let held;
    intercept(
      driver.sidecar,
      ({ standby }) => standby,
      async (make, writes) => {
        held = { make, run: writes[0].subject.split(".")[2], step: writes.find(({ standby }) => standby).standby.id };
        throw storageUnavailable("no answer");
      },
    );
    await until(async () =>
      driver.start({ name: "last" }).then(
        (id) => driver.result(id).then(() => false),
        () => true,
      ),
    );
    await until(() => gaveUp.mock.calls.some(([job]) => job.messageId === held.step));
    gaveUp.mockRestore();
    starts.length = 0;
    await held.make();
    expect(await (await mesh.join()).task(held.run).result()).toBe("last2");
    expect(starts).toEqual(["last", "last2"]);
  });

  test("is compensated if its run is cancelled elsewhere while its result waits at the driver", async () => {
    let hold;
    const undone = [];
    const book = ({ name, undo }) => {
      if (undo) undone.push(undo);
      return name === "held" ? hold.opened : { name };
    };
    await mesh.join({ agentId: "book:t:1", capabilities: { book } });
    const member = await mesh.join();
    const driver = await driverOn(mesh, "book");
    const { runs } = driver.sidecar;
    const taken = vi.spyOn(Driver.prototype, "takeResult");
    const compensate = { capability: "book", input: { undo: $("input") } };
    const workflow = { steps: { book: { capability: "book", input: { name: "held" }, compensate } } };
    let tries = 0;
    await until(async () => {
      await driver.warm();
      hold = gate();
      const { id } = await runs.start(workflow, Payload.fromValue(++tries));
      const arrived = () => taken.mock.calls.some(([{ task }]) => task.work.parent_id === id);
      const cancelled = gate();
      intercept(
        driver.sidecar,
        ({ subject }) => subject === `reach.run.${id}`,
        (make) => cancelled.opened.then(make),
      );
      hold.open("booked");
      const inTime = await until(arrived, "the result", 400).catch(() => false);
      await member.task(id).cancel();
      cancelled.open();
      await until(async () => (await runs.inspect(id)).phase === "ended");
      return inTime && (await runs.inspect(id)).state === "cancelled";
    });
    taken.mockRestore();
    expect(undone).toContain(tries);
  });
});
