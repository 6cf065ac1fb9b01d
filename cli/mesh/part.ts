import { fork } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, ReachError } from "../../protocol/errors.js";
import { cliPath } from "./hints.js";

/** One run of a part's process. */
export interface Run {
  readonly pid: number;
  readonly exited: Promise<unknown>;
  kill(): Promise<unknown>;
  stop(): Promise<unknown>;
}

/** Longer than a sidecar's own grace for running work. */
const STOP_GRACE = 30_000;
const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 10_000;

/** Runs one of our commands until it reports that it is ready. It stops by itself if this process dies. */
export function runCommand(
  args: string[],
  dir: string,
  log: (line: string) => void,
): Promise<Run & { send(message: string): void }> {
  const remote = /^NATS_(URL|CREDS|CA|CERT|KEY)$/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !remote.test(name)));
  const child = fork(cliPath(), args, {
    env: { ...env, REACH_DIR: dir },
    execArgv: [],
    stdio: ["ignore", "ignore", "pipe", "ipc"],
    // Ctrl-C then reaches only the supervisor, which stops the parts in order.
    detached: process.platform !== "win32",
  });
  const exited = new Promise((resolve) => child.once("close", resolve));
  const end = async (signal: NodeJS.Signals) => {
    child.kill(signal);
    const timer = setTimeout(() => child.kill("SIGKILL"), STOP_GRACE);
    await exited;
    clearTimeout(timer);
  };
  return new Promise((resolve, reject) => {
    let ready = false;
    const complaints: string[] = [];
    if (child.stderr) {
      createInterface(child.stderr).on("line", (line) =>
        ready || line[0] === "{" ? log(line) : complaints.push(line),
      );
    }
    child.once("error", reject).once("message", () => {
      ready = true;
      for (const line of complaints) log(line);
      resolve({
        pid: child.pid ?? 0,
        exited,
        kill: () => end("SIGKILL"),
        stop: () => end("SIGTERM"),
        send: (message) => child.send(message),
      });
    });
    void exited.then(() => {
      const reason = complaints.join(" ").replace(/^error: /, "") || "it gave no reason";
      reject(new ReachError("SETUP", `\`agent-reach ${args[0]}\` did not start: ${reason}`));
    });
  });
}

interface PartEvents {
  say(line: string): void;
  changed(): void;
}

/** Keeps one process running. One that keeps dying is started less and less often. */
export class Part {
  readonly #name: string;
  readonly #launch: () => Promise<Run>;
  readonly #events: PartEvents;
  #run: Run | undefined;
  #wanted: AbortController | undefined;
  #launching: Promise<unknown> = Promise.resolve();

  constructor(name: string, launch: () => Promise<Run>, events: PartEvents) {
    this.#name = name;
    this.#launch = launch;
    this.#events = events;
  }

  get pid(): number | undefined {
    return this.#run?.pid;
  }

  async start(): Promise<void> {
    if (this.#wanted) return;
    const wanted = new AbortController();
    this.#wanted = wanted;
    try {
      await this.#startRun();
    } catch (error) {
      this.#wanted = undefined;
      throw error;
    }
    void this.#keep(wanted.signal);
  }

  async end(how: "stop" | "kill"): Promise<void> {
    this.#wanted?.abort();
    this.#wanted = undefined;
    await this.#launching.catch(() => undefined);
    await this.#run?.[how]();
    this.#setRun(undefined);
  }

  #startRun(): Promise<unknown> {
    this.#launching = this.#launch().then((run) => this.#setRun(run));
    return this.#launching;
  }

  #setRun(run: Run | undefined): void {
    this.#run = run;
    this.#events.changed();
  }

  async #keep(signal: AbortSignal): Promise<void> {
    for (let pause = FIRST_PAUSE; !signal.aborted; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
      if (this.#run) {
        const { pid, exited } = this.#run;
        const since = performance.now();
        await exited;
        if (signal.aborted) return;
        if (performance.now() - since > LONGEST_PAUSE) pause = FIRST_PAUSE;
        this.#setRun(undefined);
        this.#events.say(`The ${this.#name} (pid ${pid}) ended. Starting it again.`);
      }
      await sleep(pause, undefined, { signal }).catch(() => undefined);
      if (!signal.aborted) await this.#startRun().catch((error: unknown) => this.#events.say(messageOf(error)));
    }
  }
}
