import { describe, test } from "vitest";
import { aborted, gate, range, reaches, testMesh } from "../support/mesh.js";
import { launchCli } from "../support/process.js";
import { faultyLink } from "../support/proxy.js";
import { until } from "../support/until.js";

describe.concurrent("an outage", () => {
  test("SIGKILL of the registry fails no call or task, and agents that start meanwhile take work", async ({
    expect,
  }) => {
    const mesh = await testMesh({ heartbeat: "500ms", unhealthy_after: "3s" }, { registry: false });
    await mesh.join({ agentId: "steady:t:1", capabilities: { steady: () => 1 } });
    const registry = launchCli(["registry"], { env: { ...mesh.broker.env, REACH_LOG_LEVEL: "info" } });
    await registry.waitFor("steady:t:1");
    const caller = await mesh.join();
    const answers = { call: [], task: [] };
    let running = true;
    const drive = async (kind, send) => {
      while (running) answers[kind].push(await send());
    };
    const traffic = Promise.all([
      drive("call", () => caller.call("steady", {})),
      drive("task", async () => (await caller.submit("steady", {})).result()),
    ]);
    const progress = (condition) => Promise.race([traffic, until(condition)]);
    await progress(() => answers.task.length > 20);
    registry.kill("SIGKILL");
    await registry.exited;

    await mesh.join({ agentId: "steady:t:2", capabilities: { steady: () => 2 } });
    await mesh.join({ agentId: "novel:t:1", capabilities: { novel: () => "new" } });
    await progress(() => answers.call.includes(2) && answers.task.includes(2));
    for (const sender of [caller, await mesh.join()]) {
      expect(await sender.call("novel", {})).toBe("new");
      expect(await (await sender.submit("novel", {})).result()).toBe("new");
    }
    running = false;
    await traffic;
  });

  test("SIGKILL of the broker loses no accepted task, and repeats none that was running", async ({ expect }) => {
    const mesh = await testMesh({ lease: "2s" });
    const hold = gate();
    const runs = [];
    const work = async ({ n }) => {
      runs.push(n);
      await hold.opened;
      return n;
    };
    for (const n of [1, 2]) await mesh.join({ agentId: `work:t:${n}`, capacity: 3, capabilities: { work } });
    const caller = await mesh.join();
    const call = caller.call("work", { n: "call" });
    await until(() => runs.length === 1);
    const tasks = await Promise.all(range(200).map((n) => caller.submit("work", { n })));
    await until(() => runs.length === 6);
    const inFlight = range(50).map((n) => caller.submit("work", { n: 200 + n }));
    await new Promise(setImmediate);
    await mesh.broker.kill();
    hold.open();
    await mesh.broker.restart();
    tasks.push(...(await Promise.all(inFlight)));
    expect(await Promise.all(tasks.map((task) => task.result()))).toEqual(range(250));
    expect(await call).toBe("call");
    expect(runs).toHaveLength(251);
  });

  test.for([
    ["request", /"type":"task_request"/],
    ["result", /"type":"task_result"/],
    ["chunk", /"type":"chunk"/],
  ])("a call whose %s is lost is recovered by asking, and runs once", async ([, pattern], { expect }) => {
    const mesh = await testMesh();
    const link = await faultyLink(mesh.broker.url);
    let orders = 0;
    const order = async (_, ctx) => {
      for (const n of range(3)) await ctx.emit(n);
      return ++orders;
    };
    await mesh.join({
      agentId: "shop:t:1",
      natsUrl: link.url,
      natsCreds: mesh.broker.operatorCreds,
      capabilities: { order },
    });
    const caller = await mesh.join();
    const lost = link.lose(pattern);
    const chunks = [];
    expect(await caller.call("order", {}, { onChunk: (chunk) => chunks.push(chunk) })).toBe(1);
    await lost;
    expect([orders, chunks]).toEqual([1, [0, 1, 2]]);
  });

  test("a submission whose receipt is lost is stored once", async ({ expect }) => {
    const mesh = await testMesh();
    const link = await faultyLink(mesh.broker.url);
    let orders = 0;
    await mesh.join({ agentId: "shop:t:1", capabilities: { order: () => ++orders } });
    const caller = await mesh.join({ natsUrl: link.url, natsCreds: mesh.broker.operatorCreds });
    const lost = link.lose(/"stream":"REACH_TASKS",\s*"seq"/);
    const task = await caller.submit("order", {}, { idempotencyKey: "once" });
    await lost;
    expect([task.duplicate, await task.result(), orders]).toEqual([false, 1, 1]);
  });

  test("cancelling a parent stops children that run, wait, or are on a sidecar that is briefly offline", async ({
    expect,
  }) => {
    const mesh = await testMesh({ lease: "3s" });
    const link = await faultyLink(mesh.broker.url);
    const events = [];
    const child = ({ name }, ctx) => {
      events.push(`start ${name}`);
      return name === "probe" ? name : aborted(ctx.signal).finally(() => events.push(`stop ${name}`));
    };
    await mesh.join({ agentId: "near:t:1", capacity: 1, capabilities: { near: child } });
    await mesh.join({
      agentId: "far:t:1",
      natsUrl: link.url,
      natsCreds: mesh.broker.operatorCreds,
      capabilities: { far: child },
    });
    const children = [];
    const parent = async (_, ctx) => {
      for (const [tag, name] of [
        ["near", "running"],
        ["near", "queued"],
        ["far", "offline"],
      ])
        children.push(await ctx.submit(tag, { name }));
      await Promise.all(children.map((one) => one.result()));
    };
    await mesh.join({ agentId: "parent:t:1", capabilities: { parent } });
    const caller = await mesh.join();
    const task = await caller.submit("parent", {});
    await until(() => events.length === 2 && children.length === 3);
    link.cut();
    await task.cancel();
    for (const { id } of children) await reaches(caller.task(id), "cancelled");
    link.restore();
    await until(() => events.includes("stop offline") && events.includes("stop running"));
    await (await caller.submit("near", { name: "probe" })).result();
    expect(events).not.toContain("start queued");
  });

  test("work below a cancelled task stops even though the handler that submitted it has gone", async ({ expect }) => {
    const mesh = await testMesh({ lease: "1s" });
    const started = [];
    const leaf = ({ name }, ctx) => started.push(name) && aborted(ctx.signal);
    await mesh.join({ agentId: "leaf:t:1", capacity: 1, capabilities: { leaf } });
    const middle = async (_, ctx) => [
      (await ctx.submit("leaf", { name: "running" })).id,
      (await ctx.submit("leaf", { name: "queued" })).id,
    ];
    let leaves;
    const top = async (_, ctx) => {
      leaves = await ctx.call("middle", {});
      await aborted(ctx.signal);
    };
    const caller = await mesh.join({ agentId: "top:t:1", capabilities: { top, middle } });
    const task = await caller.submit("top", {});
    await until(() => leaves && started.length === 1);
    await task.cancel();
    for (const id of leaves) await reaches(caller.task(id), "cancelled");
    expect(started).toEqual(["running"]);
  });
});
