import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { ReachError } from "../protocol/errors.js";

export function isPortFree(port: number, host = "127.0.0.1"): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(false));
    server.listen(port, host, () => server.close(() => resolve(true)));
  });
}

/** A loopback port below those that systems give to outgoing connections, so it stays free while its user restarts. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const port = randomInt(10_000, 32_000);
    if (await isPortFree(port)) return port;
  }
  throw new Error("No loopback port can be opened.");
}

/** `port` if it is free, or any free one for 0. `flag` is the option that the error suggests. */
export async function claimPort(port: number, flag: string): Promise<number> {
  if (port === 0) return freePort();
  if (await isPortFree(port)) return port;
  throw new ReachError(
    "SETUP",
    `Port ${port} is taken. Stop what uses it, or choose another with ${flag} (0 finds one).`,
  );
}
