import { type ChildProcess, fork, spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { freePort } from "../../broker/free-port.js";
import { ReachError } from "../../protocol/errors.js";

const START_LIMIT_MS = 60_000;

/** One of the demo's processes. */
export class Actor {
  readonly id: string;
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;

  constructor(id: string, child: ChildProcess) {
    this.id = id;
    this.#child = child;
    this.#exited = new Promise((resolve) => child.once("exit", resolve).on("error", resolve));
  }

  get alive(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** Lets a handler that waits in `cue()` go on. */
  cue(): void {
    this.#child.send("cue");
  }

  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.#child.kill(signal);
    await this.#exited;
  }

  /** Waits until `isReady`, unless the process ends first. */
  async started(isReady: () => boolean | Promise<boolean>): Promise<this> {
    for (const deadline = performance.now() + START_LIMIT_MS; !(await isReady()); await sleep(10)) {
      if (!this.alive || performance.now() > deadline) throw new ReachError("SETUP", `${this} did not start.`);
    }
    return this;
  }

  toString(): string {
    return `${this.id} (pid ${this.#child.pid})`;
  }
}

/** Starts the demo's processes. Each ends by itself if the demo dies. */
export class Cast {
  readonly #dir: string;
  readonly #actors: Actor[] = [];
  readonly #replicas = new Map<string, number>();
  #registry: Actor | undefined;

  constructor(dir: string) {
    this.#dir = dir;
  }

  /** One more process of a story's agent, as `<name>:demo:<count>`. */
  agent(name: string): Promise<Actor> {
    const count = (this.#replicas.get(name) ?? 0) + 1;
    this.#replicas.set(name, count);
    const id = `${name}:demo:${count}`;
    return this.#play(id, id);
  }

  /** `agent-reach sidecar` with this manifest. */
  async sidecar(manifest: { agent_id: string } & Record<string, unknown>): Promise<Actor> {
    const path = join(this.#dir, `demo-${this.#actors.length}.json`);
    writeFileSync(path, JSON.stringify(manifest));
    return this.#serve(manifest.agent_id, [path], await freePort());
  }

  /** A sidecar with no agent, which serves the HTTP API. */
  gateway(port: number): Promise<Actor> {
    return this.#serve("the gateway", [], port);
  }

  /** The registry, which is started if it is not running. */
  async registry(): Promise<Actor> {
    if (!this.#registry?.alive) this.#registry = await this.#play("the registry", "registry");
    return this.#registry;
  }

  /** Starts another program, and gives its first line of output. Gives nothing if it cannot run here. */
  async firstLineOf(program: string, args: string[]): Promise<string | undefined> {
    const child = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"], detached: true });
    this.#enlist(program, child);
    for await (const line of createInterface(child.stdout)) return line;
    return undefined;
  }

  async close(): Promise<void> {
    // The registry goes last, so that it hears the others leave.
    const agents = this.#actors.filter((actor) => actor !== this.#registry);
    await Promise.all(agents.map((actor) => actor.kill("SIGTERM")));
    await this.#registry?.kill("SIGTERM");
  }

  #play(id: string, part: string): Promise<Actor> {
    const child = this.#fork(["demo", "--part", part]);
    let ready = false;
    child.once("message", () => {
      ready = true;
    });
    return this.#enlist(id, child).started(() => ready);
  }

  #serve(id: string, args: string[], port: number): Promise<Actor> {
    const child = this.#fork(["sidecar", ...args, "--port", String(port)]);
    const isReady = async () => (await fetch(`http://127.0.0.1:${port}/readyz`).catch(() => undefined))?.ok === true;
    return this.#enlist(id, child).started(isReady);
  }

  /** Detached, so that Ctrl-C reaches only the demo, which then stops the rest in order. */
  #fork(args: string[]): ChildProcess {
    const { NATS_URL: _url, NATS_CREDS: _creds, REACH_SIDECAR_URL: _sidecar, ...inherited } = process.env;
    const env = { REACH_LOG_LEVEL: "error", ...inherited, REACH_DIR: this.#dir };
    const program = fileURLToPath(import.meta.resolve("#cli"));
    return fork(program, args, { env, detached: true, stdio: ["ignore", "ignore", "inherit", "ipc"] });
  }

  #enlist(id: string, child: ChildProcess): Actor {
    const actor = new Actor(id, child);
    this.#actors.push(actor);
    return actor;
  }
}
