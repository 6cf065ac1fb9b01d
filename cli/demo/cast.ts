import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { LocalMesh } from "../local-mesh.js";
import { runCommand } from "../mesh/part.js";

/** One of the demo's agents, in a process of its own. */
export interface Actor {
  id: string;
  /** Lets a handler that waits in `cue()` go on. */
  cue(): void;
  /** SIGKILL. */
  kill(): Promise<unknown>;
  /** Its id and pid. */
  toString(): string;
}

/** Starts the demo's agents. Each ends by itself if the demo dies. */
export class Cast {
  readonly #dir: string;
  readonly #stops: (() => unknown)[] = [];
  readonly #replicas = new Map<string, number>();

  constructor({ dir }: LocalMesh) {
    this.#dir = dir;
  }

  /** One more process of a story's agent, as `<name>:demo:<count>`. */
  agent(name: string): Promise<Actor> {
    const count = (this.#replicas.get(name) ?? 0) + 1;
    this.#replicas.set(name, count);
    const id = `${name}:demo:${count}`;
    return this.#run(id, ["demo", "--agent", id]);
  }

  /** `agent-reach sidecar` with this manifest. */
  sidecar(manifest: { agent_id: string } & Record<string, unknown>): Promise<Actor> {
    const path = join(this.#dir, `${encodeURIComponent(manifest.agent_id)}.json`);
    writeFileSync(path, JSON.stringify(manifest));
    return this.#run(manifest.agent_id, ["sidecar", path, "--port", "0"]);
  }

  /** Starts another program, and gives its first line of output. Gives nothing if it cannot run here. */
  async firstLineOf(program: string, args: string[]): Promise<string | undefined> {
    const child = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"], detached: true });
    const exited = new Promise((resolve) => child.once("exit", resolve).on("error", resolve));
    this.#stops.push(() => child.kill() && exited);
    for await (const line of createInterface(child.stdout)) return line;
    return undefined;
  }

  async close(): Promise<void> {
    await Promise.all(this.#stops.map((stop) => stop()));
  }

  async #run(id: string, args: string[]): Promise<Actor> {
    const { pid, kill, stop, send } = await runCommand(args, this.#dir, console.error);
    this.#stops.push(stop);
    return { id, kill, cue: () => send("cue"), toString: () => `${id} (pid ${pid})` };
  }
}
