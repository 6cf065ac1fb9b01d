import { z } from "zod";
import { durationSchema } from "../protocol/duration.js";
import { parseInput } from "../protocol/errors.js";
import { agentIdSchema, tagSchema } from "../protocol/names.js";
import { TASK_STATES, type TaskState } from "../protocol/task.js";
import { toTraceId } from "../protocol/trace.js";
import type { AgentListing } from "../sidecar/routing/mesh-view.js";
import type { Backend } from "./backend.js";
import { Requests } from "./requests.js";
import { closeOnSigterm } from "./sigterm.js";
import { plainTask, type Task } from "./task-view.js";
import { type Duration, optionsSchema, orMilliseconds } from "./values.js";

export interface TaskFilter {
  state?: TaskState;
  capability?: string;
  tenant?: string;
  traceId?: string;
  parentId?: string;
  limit?: number;
}

const filterSchema = optionsSchema({
  state: z.enum(TASK_STATES),
  capability: tagSchema,
  tenant: z.string(),
  traceId: z.string().transform(toTraceId),
  parentId: z.string(),
  limit: z.number().int().min(1),
});
const agentsSchema = optionsSchema({ all: z.boolean() });
const closeSchema = optionsSchema({ grace: orMilliseconds(durationSchema) });

/** This process's place in the mesh: a caller, and an agent too if it offers capabilities. */
export class Mesh extends Requests {
  readonly id: string;
  readonly #backend: Backend;
  readonly #forgetSigterm: (() => void) | undefined;
  #closed: Promise<void> | undefined;

  constructor(backend: Backend, isAgent: boolean) {
    super(backend);
    this.id = backend.id;
    this.#backend = backend;
    this.#forgetSigterm = isAgent ? closeOnSigterm(this) : undefined;
  }

  /** The round trip to one agent's sidecar, and how much work it has in hand. */
  async ping(agentId: string): Promise<{ agent: string; ms: number; load: number }> {
    return this.#backend.ping(parseInput(agentIdSchema, agentId, "The agent's id"));
  }

  /** Stored tasks, newest first, without their payloads. */
  async tasks(filter: TaskFilter = {}): Promise<Task[]> {
    const { traceId, parentId, ...rest } = parseInput(filterSchema, filter, "The filter");
    return (await this.#backend.tasks.list({ ...rest, trace_id: traceId, parent_id: parentId })).map(plainTask);
  }

  /** The cards of the agents that are online, and with `all` also of those that have left. */
  async agents(options: { all?: boolean } = {}): Promise<AgentListing[]> {
    const { all = false } = parseInput(agentsSchema, options, "The options");
    // A copy, because the router reads the originals.
    return structuredClone(await this.#backend.agents(all));
  }

  /** Takes nothing new, gives running work up to `grace` to finish, and leaves the mesh. */
  async close(options: { grace?: Duration } = {}): Promise<void> {
    const { grace } = parseInput(closeSchema, options, "The options");
    this.#closed ??= this.#backend.close(grace).finally(this.#forgetSigterm);
    return this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
