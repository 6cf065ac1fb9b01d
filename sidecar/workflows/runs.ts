import { z } from "zod";
import type { StoredTask } from "../../broker/task-store.js";
import { normalizeTag } from "../../protocol/names.js";
import type { WorkOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import type { Chores } from "../chores.js";
import type { Context } from "../context.js";
import type { Origin, Receipt, TaskView } from "../requests.js";
import type { TaskFilter } from "../tasks/listing.js";
import type { TaskServices } from "../tasks/services.js";
import type { Tasks } from "../tasks/tasks.js";
import type { WorkFactory } from "../work.js";
import type { Engine } from "./engine.js";
import type { RunView } from "./view.js";

export interface RunOptions extends WorkOptions {
  /** The run pauses before each of these steps. */
  break_before?: string[];
}

/** What the parts that run workflows share. */
export interface RunParts {
  context: Context;
  chores: Chores;
  factory: WorkFactory;
  services: TaskServices;
  /** A function, because tasks and runs each need the other. */
  tasks: () => Tasks;
}

export const runCapability = (name: string): string => normalizeTag(`workflow:${name}`);

/** What callers can do with runs, beyond what they can do with any task. Its code is loaded on first use. */
export class Runs {
  readonly #parts: RunParts;
  #loading: Promise<Engine> | undefined;

  constructor(parts: RunParts) {
    this.#parts = parts;
    const { chores, context } = parts;
    chores.handle("advance", z.unknown(), async (chore, storedAt) => (await this.#engine).relay.take(chore, storedAt));
    chores.handle("alert", z.unknown(), async (chore) => (await this.#engine).alert(chore));
    context.peers.serve("advance", async ({ relays }, chore) => (await this.#engine).relay.serve(relays, chore));
  }

  get #engine(): Promise<Engine> {
    this.#loading ??= import("./engine.js").then(({ Engine }) => new Engine(this.#parts));
    return this.#loading;
  }

  /**
   * Resolves once the run is on disk. `workflow` is a definition, its YAML or JSON text, or a saved name.
   * `id` is a derived id, so that a repeat makes no second run. An idempotency key wins over it.
   */
  async start(
    workflow: unknown,
    input: Payload,
    options: RunOptions = {},
    origin: Origin = {},
    id?: string,
  ): Promise<Receipt> {
    return (await this.#engine).starter.start(workflow, input, options, origin, id);
  }

  async inspect(id: string, origin: Origin = {}, include: { results?: boolean } = {}): Promise<RunView> {
    return (await this.#engine).inspector.inspect(id, origin, include.results ?? true);
  }

  /** The run without its results, now and after each change, until it has ended. */
  async *follow(id: string, origin: Origin = {}): AsyncGenerator<RunView> {
    yield* (await this.#engine).inspector.follow(id, origin);
  }

  /** Newest first, without their steps. */
  list(
    { workflow, ...filter }: Omit<TaskFilter, "capability"> & { workflow?: string } = {},
    origin: Origin = {},
  ): Promise<TaskView[]> {
    return this.#parts
      .tasks()
      .list({ ...filter, kind: "run", capability: workflow && runCapability(workflow) }, origin);
  }

  /** Passes the breakpoint before `step`, or all that the run waits at. */
  async resume(id: string, step?: string, origin: Origin = {}): Promise<TaskView> {
    return (await this.#engine).resume(id, step, origin);
  }

  /** Acts on a change to a run's record now, without waiting for its chore. */
  async settle(id: string): Promise<void> {
    return (await this.#engine).settle(id);
  }

  async replay(run: StoredTask, options: WorkOptions, origin: Origin): Promise<Receipt> {
    return (await this.#engine).replay(run, options, origin);
  }
}
