import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { ReachError } from "../protocol/errors.js";
import { digest, roleOf } from "../protocol/names.js";
import { MeshFolder } from "./mesh-folder.js";
import { writePrivateFile } from "./private-file.js";

const entrySchema = z.object({
  v: z.literal(1),
  agent_id: z.string(),
  url: z.string(),
  token: z.string(),
  /** False for a token from REACH_TOKEN, which a later start without it must not take over. */
  generated: z.boolean(),
  pid: z.number(),
  started_at: z.number(),
});
export type ApiEntry = z.output<typeof entrySchema>;

const USUAL_GATEWAY_PORT = ":7700";

/** The tokens and URLs of the sidecars that use one mesh folder, each in a private file. */
export class ApiTokens {
  readonly #dir: string;

  constructor(meshDir?: string) {
    this.#dir = new MeshFolder(meshDir).path("tokens");
  }

  /** `key` names a sidecar across restarts, so that its callers' token stays good. */
  tokenFor(key: string): Pick<ApiEntry, "token" | "generated"> {
    const given = process.env.REACH_TOKEN?.trim();
    if (given) return { token: given, generated: false };
    const earlier = read(this.#path(key));
    return { token: earlier?.generated ? earlier.token : randomBytes(32).toString("hex"), generated: true };
  }

  save(key: string, entry: Omit<ApiEntry, "v" | "pid" | "started_at">): void {
    const whole: ApiEntry = { v: 1, ...entry, pid: process.pid, started_at: Date.now() };
    writePrivateFile(this.#path(key), `${JSON.stringify(whole, null, 2)}\n`);
  }

  remove(key: string): void {
    rmSync(this.#path(key), { force: true });
  }

  /** The sidecar of an agent, by its id or the first parts of it. With no id, the gateway. */
  find(agentId?: string): ApiEntry | undefined {
    const names = existsSync(this.#dir) ? readdirSync(this.#dir).filter((name) => name.endsWith(".json")) : [];
    const matching = names
      .flatMap((name) => read(join(this.#dir, name)) ?? [])
      .filter(({ agent_id: id }) => (agentId ? `${id}:`.startsWith(`${agentId}:`) : roleOf(id) === "gateway"))
      .sort((a, b) => a.started_at - b.started_at);
    const running = matching.filter(({ pid }) => isRunning(pid));
    if (agentId && running.length > 1) {
      const ids = running.map((entry) => entry.agent_id).join(", ");
      throw new ReachError("INVALID_INPUT", `"${agentId}" fits several sidecars. Name one of ${ids}.`);
    }
    return running.find(({ url }) => url.endsWith(USUAL_GATEWAY_PORT)) ?? running[0] ?? matching.at(-1);
  }

  #path(key: string): string {
    return join(this.#dir, `${key.replace(/\W+/g, "-").slice(0, 64)}.${digest(key).slice(0, 12)}.json`);
  }
}

function read(path: string): ApiEntry | undefined {
  try {
    return entrySchema.parse(JSON.parse(readFileSync(path, "utf8")));
  } catch {
    return undefined;
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
