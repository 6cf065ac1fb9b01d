import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, test } from "vitest";
import { backupOf } from "../../protocol/backup.js";
import { restoreBackup } from "../../sidecar/routing/restore.js";
import { listSchedules, saveSchedule, showSchedule } from "../../sidecar/schedules/manage.js";
import { operatorOf } from "../registry/support.js";
import { gate, range, testMesh } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { until } from "../support/until.js";

async function setUp() {
  const mesh = await testMesh({ lease: "2s" });
  const operator = await operatorOf(mesh.broker);
  const cli = (args, input?) => runCli(args, { env: mesh.broker.env, input });
  return { mesh, operator, cli, show: (name) => showSchedule(operator, name) };
}

describe.concurrent("a schedule", () => {
  test("fires each tick once across several sidecars, with the registry down and through a broker restart", async ({
    expect,
  }) => {
    const { mesh, operator, show } = await setUp();
    const runs = [];
    const beat = (input, ctx) => runs.push([ctx.envelope.message_id, input.id]);
    for (const n of range(3)) await mesh.join({ agentId: `beat:t:${n}`, capabilities: { beat } });
    await saveSchedule(operator, {
      name: "心跳",
      every: "1s",
      capability: "beat",
      input: { id: 2n ** 60n + 1n },
      overlap: "allow",
      max_ticks: 4,
    });
    await mesh.registry.close();
    await until(() => runs.length === 2);
    await mesh.broker.kill();
    await mesh.broker.restart();
    await until(async () => (await show("心跳")).last.state === "completed" && (await show("心跳")).state === "ended");
    await until(async () =>
      (await operator.tasks.list({ capability: "beat" })).every(({ state }) => state === "completed"),
    );
    expect(await operator.tasks.list({ capability: "beat" })).toHaveLength(4);
    expect(new Set(runs.map(([id]) => id)).size).toBe(runs.length);
    expect(runs.map(([, id]) => id)).toEqual(Array(4).fill(2n ** 60n + 1n));
  });

  test("skips ticks while its last task is unfinished, and makes up for only one missed tick", async ({ expect }) => {
    const { mesh, operator, show } = await setUp();
    const hold = gate();
    await saveSchedule(operator, { name: "slow", every: "1s", capability: "slow" });
    await saveSchedule(operator, { name: "lost", every: "1s", capability: "nobody", max_ticks: 2 });
    const savedAt = Date.now();
    // No sidecar takes chores yet, so these ticks are missed.
    await sleep(3200);
    await mesh.join({ agentId: "slow:t:1", capabilities: { slow: () => hold.opened } });
    await until(async () => (await show("slow")).skipped >= 2);
    const { fired, last } = await show("slow");
    expect(fired).toBe(1);
    expect(Date.parse(last.at) - savedAt).toBeGreaterThan(2000);
    hold.open();
    await until(async () => (await show("slow")).fired === 2);
    expect(await operator.tasks.get((await show("lost")).last.task)).toMatchObject({
      state: "failed",
      error: { code: "NO_CANDIDATE" },
    });
  });

  test("gets its timer after a restore, even behind one that cannot be advanced", async ({ expect }) => {
    const { mesh, operator } = await setUp();
    const restored = (name, every) => {
      const definition = { name, every, capability: "tick" };
      return { kind: "schedule", name, value: { v: 1, name, saved_at: 0, saved_by: operator.id, definition } };
    };
    await operator.directory.admin("restore", [restored("broken", "never"), restored("sound", "1s")]);
    const ticked = gate();
    await mesh.join({ agentId: "tick:t:1", capabilities: { tick: () => ticked.open("fired") } });
    expect(await ticked.opened).toBe("fired");
  });

  test("tries a workflow again until it completes, and is managed from the command line", async ({ expect }) => {
    const { mesh, operator, cli, show } = await setUp();
    let mornings = 0;
    const orders = [];
    const reserve = () => {
      if (++mornings < 3) throw new Error("out of stock");
      return { id: "r-1" };
    };
    await mesh.join({
      agentId: "shop:t:1",
      capabilities: { "stock.reserve": reserve, "order.create": (input) => orders.push(input) },
    });
    const file = "examples/try-again-tomorrow/schedule.yaml";
    expect((await cli(["schedule", "apply", file])).stderr).toMatch(/order-part/);
    expect((await cli(["workflow", "save", "examples/try-again-tomorrow/workflow.yaml"])).code).toBe(0);
    expect((await cli(["schedule", "apply", file])).stdout).toMatch(/0 9 \* \* \* Asia\/Shanghai.*active.*T01:00:00/);
    expect(JSON.parse((await cli(["schedule", "pause", "order-when-in-stock", "--json"])).stdout).state).toBe("paused");

    const sooner = readFileSync(file, "utf8").replace(/cron.*\ntimezone.*/, "every: 1s");
    expect((await cli(["schedule", "apply", "-"], sooner)).code).toBe(0);
    await until(async () => (await show("order-when-in-stock")).state === "ended");
    expect(await show("order-when-in-stock")).toMatchObject({ fired: 3, last: { state: "completed" } });
    expect(orders).toEqual([{ reservation: "r-1" }]);

    // It has ended, which a backup does not say.
    const backup = backupOf(operator.directory.catalog, 0);
    expect(await restoreBackup(operator.directory, backup, false)).toMatchObject({ paused: [], changed: 0 });
    await operator.directory.admin("schedule-delete", { name: "order-when-in-stock" });
    for (const changed of [1, 0]) {
      const restored = await restoreBackup(operator.directory, backup, false);
      expect(restored).toMatchObject({ paused: ["order-when-in-stock"], changed });
    }
    expect((await show("order-when-in-stock")).state).toBe("paused");

    await cli(["schedule", "delete", "order-when-in-stock"]);
    await until(async () => (await listSchedules(operator)).length === 0);
  });
});
