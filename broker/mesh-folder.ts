import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { ReachError } from "../protocol/errors.js";
import { tryLock } from "./lock.js";
import { writePrivateFile } from "./private-file.js";

const issuedSchema = z.object({
  /** An agent's id or `<role>:mesh:<name>`. The instance may be `*`. */
  id: z.string(),
  key: z.string(),
  file: z.string(),
  /** Seconds since 1970, as in a JWT. */
  issued_at: z.number(),
  expires_at: z.number().optional(),
  revoked_at: z.number().optional(),
});
export type Issued = z.output<typeof issuedSchema>;

const recordSchema = z.object({
  v: z.literal(1),
  /** `up` runs the broker itself. After `init`, others run it from the configs. */
  made_by: z.enum(["up", "init"]),
  servers: z.array(z.string()),
  /** What JetStream may store on all nodes together. */
  storage_bytes: z.number(),
  /** Rises with every change. A broker keeps the later of two JWTs for one account. */
  signed_at: z.number(),
  issued: z.array(issuedSchema),
  /** The options that `init` was given. */
  deployment: z
    .object({
      nodes: z.array(z.string()),
      names: z.array(z.string()),
      store: z.string(),
      storage: z.number(),
      tls: z.boolean(),
    })
    .partial()
    .optional(),
});
export type MeshRecord = z.output<typeof recordSchema>;

export const nowInSeconds = (): number => Math.floor(Date.now() / 1000);

/** The mesh folder. Whoever can read it owns the mesh: every key derives from the secret in it. */
export class MeshFolder {
  readonly dir: string;

  constructor(dir?: string) {
    this.dir = resolve(dir || process.env.REACH_DIR || ".agent-reach");
  }

  path(...parts: string[]): string {
    return join(this.dir, ...parts);
  }

  get exists(): boolean {
    return existsSync(this.path("mesh.json"));
  }

  /** The certificate that the broker's own is signed with, if it speaks TLS. */
  get caFile(): string | undefined {
    const path = this.path("nats", "ca.pem");
    return existsSync(path) ? path : undefined;
  }

  secret(): string {
    return readFileSync(this.path("root.key"), "utf8").trim();
  }

  read(): MeshRecord {
    if (!this.exists) {
      throw new ReachError(
        "SETUP",
        `There is no mesh in ${this.dir}. Start one with \`agent-reach up\`, set REACH_DIR to its folder, or set NATS_URL and NATS_CREDS.`,
      );
    }
    try {
      return recordSchema.parse(JSON.parse(readFileSync(this.path("mesh.json"), "utf8")));
    } catch (cause) {
      const problem = `${this.path("mesh.json")} cannot be read as a mesh record.`;
      throw new ReachError("SETUP", `${problem} Check its owner, or restore it from a backup.`, { cause });
    }
  }

  write(record: MeshRecord): void {
    writePrivateFile(this.path("mesh.json"), `${JSON.stringify(record, null, 2)}\n`);
  }

  /** The record, or that of a new mesh with a new secret. A folder serves `up` or `init`, never both. */
  readOrCreate(maker: MeshRecord["made_by"]): MeshRecord {
    if (!this.exists) {
      if (!existsSync(this.path("root.key"))) writePrivateFile(this.path("root.key"), randomBytes(32).toString("hex"));
      // The folder may be one of the user's own, so this names only what the mesh puts in it.
      const ignored = ".gitignore root.key mesh.json pids.json *.lock *.log creds/ nats/ store/ tls/ tokens/";
      if (!existsSync(this.path(".gitignore")))
        writePrivateFile(this.path(".gitignore"), ignored.replaceAll(" ", "\n"));
      return { v: 1, made_by: maker, servers: [], storage_bytes: 0, signed_at: 0, issued: [] };
    }
    const record = this.read();
    if (record.made_by === maker) return record;
    const problem = `The mesh in ${this.dir} was made by \`agent-reach ${record.made_by}\`, so \`${maker}\` cannot use it.`;
    throw new ReachError("SETUP", `${problem} Set REACH_DIR to another folder.`);
  }

  tryLock(name: string): ReturnType<typeof tryLock> {
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    return tryLock(this.path(`${name}.lock`));
  }

  /** Runs `change` while no other process changes the folder. */
  async exclusively<T>(change: () => T | Promise<T>): Promise<T> {
    for (const deadline = performance.now() + 30_000; ; await sleep(20)) {
      const release = this.tryLock("change");
      if (typeof release === "function") return await (async () => change())().finally(release);
      if (performance.now() > deadline) {
        throw new ReachError("BUSY", `Process ${release} is changing ${this.dir}. Try again once it has ended.`);
      }
    }
  }
}
