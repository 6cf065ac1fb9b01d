import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, TestRunner } from "vitest";

const afterFile: (() => unknown)[] = [];

export async function cleanUpFile(): Promise<void> {
  for (const step of afterFile.splice(0).reverse()) await step();
}

/** Runs `step` after the current test, or after the file if no single test is running. The last one added runs first. */
export function cleanUp(step: () => unknown): void {
  const test = TestRunner.getCurrentTest();
  if (test && !test.concurrent) onTestFinished(async () => void (await step()));
  else afterFile.push(step);
}

export function tempDir(): string {
  const dir = mkdtempSync(join(tmpdir(), "reach-test-"));
  cleanUp(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}
