import { describe, test } from "vitest";
import { Writer } from "../../broker/writer.js";
import { Payload } from "../../protocol/payload.js";
import { subjects } from "../../protocol/subjects.js";
import { operatorOf } from "../registry/support.js";
import { connectionTo, testBroker } from "../support/broker.js";
import { failureOf, gate, range, testMesh } from "../support/mesh.js";
import { faultyLink } from "../support/proxy.js";
import { fillStore } from "../support/storage.js";
import { until } from "../support/until.js";

describe.concurrent("with a full store", () => {
  test("tasks can be read, and those that fall due run or expire once there is room", async ({ expect }) => {
    const mesh = await testMesh({ lease: "1s" }, { registry: false });
    const admin = await connectionTo(mesh.broker);
    const hold = gate();
    const caller = await mesh.join({
      agentId: "due:t:1",
      capacity: 1,
      capabilities: { due: (input) => (input === "hold" ? hold.opened : input) },
    });
    await caller.submit("due", "hold");
    const delayed = await caller.submit("due", "late", { delay: 1500 });
    const overdue = await caller.submit("due", "never", { ttl: 1500 });
    const makeRoom = await fillStore(mesh.broker.dir, admin);
    await overdue.wait(1700);
    await makeRoom();
    hold.open();
    expect(await delayed.result()).toBe("late");
    expect((await failureOf(overdue.result())).code).toBe("EXPIRED");
  });

  test("a submission is accepted as soon as there is room, whatever the last sweep said", async ({ expect }) => {
    const mesh = await testMesh();
    await (await mesh.join({ agentId: "room:t:1", capabilities: { room: () => 1 } })).close();
    // It takes no chores, so no sweep corrects the report.
    const sidecar = await operatorOf(mesh.broker);
    const report = { v: 1, queues: [], stalled: [], storage: { used: 9, limit: 10 } };
    sidecar.broker.publish(subjects.gossip("backlog", sidecar.context.address), JSON.stringify(report));
    await sidecar.broker.nc.flush();
    expect((await sidecar.tasks.submit("room", Payload.NULL)).state).toBe("routing");
  });

  test("a write whose answer was lost is not refused as if it had not been stored", async ({ expect }) => {
    const { dir, url } = await testBroker();
    const link = await faultyLink(url);
    const [admin, broker] = await Promise.all([connectionTo({ dir }), connectionTo({ dir, natsUrl: link.url })]);
    const writer = new Writer(broker);
    const write = (name) => writer.commit([{ subject: subjects.alias(name), body: "{}" }]);
    const lost = link.lose(/"stream":"REACH_TASKS"/);
    const unanswered = write("unanswered");
    await lost;
    const makeRoom = await fillStore(dir, admin);
    // This one waits in line until the first has been sent again.
    expect(await failureOf(write("later"))).toMatchObject({ code: "BUSY", notStarted: true });
    await makeRoom();
    expect(await unanswered).toBeGreaterThan(0);
  });

  test("a task that its agent is running is not said to be unstarted", async ({ expect }) => {
    const mesh = await testMesh({}, { registry: false });
    const admin = await connectionTo(mesh.broker);
    const link = await faultyLink(mesh.broker.url);
    const started = gate();
    const quick = (input) => (input === "last" ? new Promise(() => started.open()) : input);
    await mesh.join({ agentId: "quick:t:1", capabilities: { quick } });
    const caller = await mesh.join({ natsUrl: link.url, natsCreds: mesh.broker.operatorCreds });
    await until(async () => {
      await Promise.all(range(20).map(async (n) => (await caller.submit("quick", n)).result()));
      const events = (await caller.submit("quick", "probe")).events();
      return (await events.next()).value.task.state !== "routing";
    }, "tasks to be handed over");
    const submitting = caller.submit("quick", "last").catch((error) => error);
    await started.opened;
    link.cut();
    await fillStore(mesh.broker.dir, admin);
    link.restore();
    expect((await submitting).notStarted).not.toBe(true);
  });
});

test("a batch in which many writes lose gives each its own answer", async ({ expect }) => {
  const writer = new Writer(await connectionTo(await testBroker()));
  const write = (n) => writer.commit([{ subject: `reach.alias.a${n}`, body: "{}", expect: 0 }]);
  await Promise.all(range(400).map((n) => n % 3 === 0 && write(n)));
  const answers = await Promise.all(range(400).map(write));
  expect(answers.map((seq) => seq === undefined)).toEqual(range(400).map((n) => n % 3 === 0));
});
