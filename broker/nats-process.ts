import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { ReachError } from "../protocol/errors.js";

const STOP_GRACE = 10_000;

/** Ends `child` if this process dies first: the shell's input then closes. Windows does so by itself. */
function tieToThisProcess(child: ChildProcess): void {
  if (process.platform === "win32" || child.pid === undefined) return;
  const script = `read _; kill ${child.pid}`;
  const watcher = spawn("/bin/sh", ["-c", script], { stdio: ["pipe", "ignore", "ignore"], detached: true });
  watcher.on("error", () => undefined);
  child.once("exit", () => watcher.kill("SIGKILL"));
}

/** One run of nats-server. */
export class NatsProcess {
  readonly exited: Promise<unknown>;
  readonly #child: ChildProcess;

  private constructor(child: ChildProcess) {
    this.#child = child;
    this.exited = new Promise((resolve) => child.once("close", resolve));
  }

  /** Resolves once the server takes connections. `log` gets each line that it prints. */
  static start(binary: string, configFile: string, log?: (line: string) => void): Promise<NatsProcess> {
    // In a process group of its own, it outlasts Ctrl-C until the members have finished their work.
    const detached = process.platform !== "win32";
    const child = spawn(binary, ["--config", configFile], { stdio: ["ignore", "ignore", "pipe"], detached });
    const server = new NatsProcess(child);
    tieToThisProcess(child);
    return new Promise((resolve, reject) => {
      let lastWords = "it gave no reason";
      createInterface({ input: child.stderr }).on("line", (line) => {
        log?.(line);
        if (line.endsWith("Server is ready")) resolve(server);
        else if (/\[FTL\]|^nats-server/.test(line)) lastWords = line.replace(/^.*\[FTL\] /, "");
      });
      child.once("error", reject);
      void server.exited.then(() => reject(new ReachError("SETUP", `nats-server did not start: ${lastWords}`)));
    });
  }

  get pid(): number {
    return this.#child.pid ?? 0;
  }

  async kill(): Promise<void> {
    this.#child.kill("SIGKILL");
    await this.exited;
  }

  async stop(): Promise<void> {
    this.#child.kill("SIGTERM");
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), STOP_GRACE);
    await this.exited;
    clearTimeout(timer);
  }
}
