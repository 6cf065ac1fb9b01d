import { cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../support/cleanup.js";
import { launch } from "../support/process.js";

test("demo --once tells every story from the files that the package ships", { timeout: 180_000 }, async () => {
  const [installed, cwd] = [tempDir(), tempDir()];
  const { files, bin } = JSON.parse(readFileSync("package.json", "utf8"));
  for (const file of [...files.filter((entry) => !entry.startsWith("!")), "package.json"])
    cpSync(file, join(installed, file), { recursive: true });
  symlinkSync(resolve("node_modules"), join(installed, "node_modules"));

  const demo = launch(process.execPath, [join(installed, bin["agent-reach"]), "demo", "--once"], { cwd });
  expect(await demo.exited, demo.output()).toBe(0);
  for (const story of [/constraint/, /urgent/i, /took (it )?over/, /registry/]) {
    expect(demo.stdout().match(/✓.*/g).join("\n")).toMatch(story);
  }
  expect(readdirSync(cwd)).toEqual([]);
  for (const [, pid] of demo.stdout().matchAll(/pid (\d+)/g))
    expect(() => process.kill(Number(pid), 0)).toThrow("ESRCH");
});
