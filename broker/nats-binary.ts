import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { ReachError } from "../protocol/errors.js";
import { cacheFolder } from "./cache-folder.js";
import { BINARY_NAME, isRecentEnough, tooOld } from "./nats-version.js";

const run = promisify(execFile);

async function versionOf(binary: string): Promise<string | undefined> {
  const output = await run(binary, ["--version"], { timeout: 20_000 }).catch(() => undefined);
  return output?.stdout.match(/^nats-server:? v?(\d+\.\d+\.\d+)/)?.[1];
}

/** Throws unless `binary` is a nats-server that a mesh can run on. `what` names it in the error. */
async function checkBinary(binary: string, what: string): Promise<void> {
  const version = await versionOf(binary);
  if (version === undefined) {
    throw new ReachError("SETUP", `${what} is missing or does not run. Set NATS_SERVER to a nats-server program.`);
  }
  if (!isRecentEnough(version)) throw tooOld(what, version);
}

/** NATS_SERVER, else a recent enough one on PATH or in the cache, else one that it fetches into the cache. */
export async function findNatsServer(say = (line: string) => console.error(line)): Promise<string> {
  const { NATS_SERVER } = process.env;
  if (NATS_SERVER) {
    await checkBinary(NATS_SERVER, `NATS_SERVER (${NATS_SERVER})`);
    return NATS_SERVER;
  }
  const cached = join(cacheFolder(), BINARY_NAME);
  for (const binary of [BINARY_NAME, cached]) {
    if (isRecentEnough((await versionOf(binary)) ?? "0")) return binary;
  }
  const { fetchNatsServer } = await import("./nats-fetch.js");
  await fetchNatsServer(cached, say);
  return cached;
}
