import { setTimeout as sleep } from "node:timers/promises";
import { ROUTE_PORT_OFFSET } from "../../broker/deployment.js";
import { freePort, isPortFree } from "../../broker/free-port.js";

export { freePort };

/** A port whose route port is free too. */
export async function freeNodePort(): Promise<number> {
  const port = await freePort();
  return port < 30_000 && (await isPortFree(port + ROUTE_PORT_OFFSET)) ? port : freeNodePort();
}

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
