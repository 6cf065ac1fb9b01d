import { setTimeout as sleep } from "node:timers/promises";

export { freePort } from "../../broker/free-port.js";

/** Polls until `condition` gives something truthy, and returns that. Throwing counts as not yet. */
export async function until<T>(condition: () => T | Promise<T>, what = String(condition), ms = 40_000) {
  const deadline = performance.now() + ms;
  let cause: unknown;
  for (let pause = 5; performance.now() < deadline; pause = Math.min(pause * 1.5, 100)) {
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(pause);
  }
  throw new Error(`Gave up waiting for ${what}`, { cause });
}
