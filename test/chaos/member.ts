import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Link } from "./link.js";

export const role = (name: string): string => resolve("test/chaos/roles", `${name}.js`);

/** One Node process of the mesh, started again whenever it ends, as a supervisor would. */
export class Member {
  readonly name: string;
  /** To each broker node. An HTTP agent has none. */
  readonly links: Link[];
  /** How it ended, each time that it was ready and nobody had told it to. */
  readonly crashes: string[] = [];
  failedStarts = 0;
  ready = false;
  finished = false;

  readonly #dir: string;
  readonly #args: string[];
  #child: ChildProcess | undefined;
  #wanted = false;
  #lives = 0;
  #skew = 0;

  constructor(dir: string, name: string, args: string[], links: Link[]) {
    this.#dir = dir;
    this.name = name;
    this.#args = args;
    this.links = links;
  }

  start(): void {
    const log = openSync(join(this.#dir, `${this.name}.log`), "a");
    const env = {
      PATH: process.env.PATH,
      REACH_DIR: join(this.#dir, "mesh"),
      REACH_LOG_LEVEL: "warn",
      NATS_URL: this.links.map(({ address }) => address).join(),
      CHAOS_JOURNAL: join(this.#dir, `${this.name}.${++this.#lives}.journal`),
      CHAOS_LIFE: String(this.#lives),
      CHAOS_SKEW: String(this.#skew),
    };
    const args = ["--import", role("skew"), ...this.#args];
    const child = spawn(process.execPath, args, { env, stdio: ["ignore", log, log, "ipc"] });
    closeSync(log);
    this.#child = child;
    this.#wanted = true;
    child.on("message", (message: { ready?: boolean; finished?: boolean }) => {
      this.ready ||= this.#wanted && message.ready === true;
      this.finished ||= message.finished === true;
    });
    child.on("exit", (code, signal) => {
      if (this.#wanted) {
        if (this.ready) this.crashes.push(`${this.name} ended by itself with ${signal ?? code}`);
        else this.failedStarts++;
        this.start();
      } else this.#child = undefined;
      this.ready = false;
    });
  }

  async stop(signal: "SIGKILL" | "SIGTERM"): Promise<void> {
    this.#wanted = false;
    if (this.#child?.kill(signal)) await once(this.#child, "exit");
  }

  signal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal);
  }

  tell(message: object): void {
    this.#child?.send(message, () => undefined);
  }

  skewClock(ms: number): void {
    this.#skew = ms;
    this.tell({ skew: ms });
  }
}
