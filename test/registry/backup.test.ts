import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openShelf } from "../../broker/backup-shelf.js";
import { backupOf } from "../../protocol/backup.js";
import { Catalog } from "../../protocol/catalog.js";
import { entryOf } from "../../protocol/index-entries.js";
import { keepDailyBackup } from "../../registry/daily-backup.js";
import { tempDir } from "../support/cleanup.js";
import { range, testMesh } from "../support/mesh.js";
import { runCli } from "../support/process.js";
import { until } from "../support/until.js";
import { operatorOf, registryOf, whoAmI } from "./support.js";

const DAY = 86_400_000;

function configurationOf({ directory }) {
  const { agent: _agent, archive: _archive, ...entries } = backupOf(directory.catalog, 0).entries;
  return Object.entries(entries).map(([kind, values]) => [kind, new Set(values)]);
}

test("a restore into an empty broker gives back the same dictionary, policy, controls and workflows", async () => {
  const [source, empty] = await Promise.all([testMesh(), testMesh()]);
  const [before, after] = await Promise.all([operatorOf(source.broker), operatorOf(empty.broker)]);
  await source.join({ agentId: "stock:仓库:1", capabilities: { 库存查询: whoAmI } });
  const admin = (verb, body) => before.directory.admin(verb, body);
  const capabilities = { 库存查询: { aliases: ["查询库存"], input_schema: { required: ["sku"] } } };
  await admin("dictionary-apply", { dictionary: { strict: true, capabilities, intents: { restock: ["库存*"] } } });
  await admin("policy-apply", { allow: [{ callers: "shop:*", tenants: ["acme"] }] });
  await admin("weight", { service: "stock:仓库", weights: { v1: 80, v2: 20 } });
  await admin("pin", { capability: "查询库存", target: "stock:仓库:1" });
  // Together they are larger than one NATS message.
  for (const n of range(3)) {
    const steps = { only: { capability: "库存查询", input: { id: 9007199254740993n, note: "x".repeat(400_000) } } };
    await admin("restore", [{ kind: "workflow", name: `盘点 ${n}`, value: { v: 1, name: `盘点 ${n}`, steps } }]);
  }

  const file = join(tempDir(), "mesh.json");
  expect((await runCli(["backup", file], { env: source.broker.env })).stdout).toContain("workflow 3");
  expect(await runCli(["restore", file], { env: empty.broker.env })).toMatchObject({ code: 0, stderr: "" });
  await after.directory.sync();
  expect(configurationOf(after)).toEqual(configurationOf(before));
  expect(after.directory.catalog.get("workflow", "盘点 2").steps.only.input.id).toBe(9007199254740993n);
  expect(after.directory.agents(true)).toMatchObject([{ agent_id: "stock:仓库:1", status: "offline" }]);

  // What a mesh already holds is overwritten only on request.
  await after.directory.admin("dictionary-apply", { dictionary: { capabilities: ["later"] } });
  expect((await runCli(["restore", file], { env: empty.broker.env })).stderr).toMatch(
    /^CONFLICT: .*"later".*--replace/,
  );
  await runCli(["restore", file, "--replace"], { env: empty.broker.env });
  await after.directory.sync();
  expect(configurationOf(after)).toEqual(configurationOf(before));

  // A registry that starts writes the day's backup, here to the object store.
  await registryOf(source.broker);
  await until(async () => (await (await openShelf(before.broker)).days()).length > 0);
  await admin("policy-clear", {});
  expect((await runCli(["restore", "latest"], { env: source.broker.env })).code).toBe(0);
  await before.directory.sync();
  expect(configurationOf(before)).toEqual(configurationOf(after));
});

test("daily backups are kept for 30 days, and an empty or changed index overwrites none", async () => {
  const folder = tempDir();
  writeFileSync(join(folder, "notes.txt"), "not a backup");
  const shelf = await openShelf(undefined, folder);
  const catalog = new Catalog();
  const start = Date.UTC(2031, 0, 1, 12);
  for (const day of range(40)) {
    catalog.apply(entryOf("known", { v: 1, name: `tag ${day}` }));
    await keepDailyBackup(shelf, catalog, start + day * DAY);
  }
  const days = await shelf.days();
  expect([days[0], days.at(-1), readdirSync(folder).length]).toEqual(["2031-01-10", "2031-02-09", 32]);

  const last = await shelf.read("2031-02-09");
  catalog.apply({ kind: "known", name: "tag 0" });
  await keepDailyBackup(shelf, catalog, start + 39 * DAY);
  await keepDailyBackup(shelf, new Catalog(), start + 100 * DAY);
  expect([await shelf.days(), await shelf.read("2031-02-09")]).toEqual([days, last]);
});
