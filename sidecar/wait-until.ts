import { setTimeout as sleep } from "node:timers/promises";

/** For shutdown and start-up, where a few milliseconds do not matter. False if `limit` passed first. */
export async function waitUntil(condition: () => boolean | Promise<boolean>, limit: number): Promise<boolean> {
  const deadline = performance.now() + limit;
  while (!(await condition())) {
    if (performance.now() >= deadline) return false;
    await sleep(10);
  }
  return true;
}
