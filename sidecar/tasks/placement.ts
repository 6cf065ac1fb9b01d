import type { StoredTask } from "../../broker/task-store.js";
import { type Card, poolOfOne, waitingPool } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { isPeer } from "../../protocol/names.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import type { Task } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { Route, RouteRequest } from "../routing/router.js";
import type { Backlog } from "./backlog.js";

export interface Place {
  pool: string;
  reason: string;
  offer?: string;
  /** Absent if the task waits for an agent to appear. */
  route?: Route;
}

type Placeable = Pick<Task, "work" | "terms" | "owner" | "memo" | "hold" | "resume_only">;

/** Chooses the pool whose queue a task joins. */
export class Placement {
  readonly #context: Context;
  readonly #backlog: Backlog;

  constructor(context: Context, backlog: Backlog) {
    this.#context = context;
    this.#backlog = backlog;
  }

  /** Among the agents already known, leaving out the `stalled` pools. */
  find(task: Placeable, input: Payload, stalled = this.#backlog.stalled, avoid?: string): Place | undefined {
    const request = requestFor(task, input);
    if (stalled.size > 0 || avoid) request.exclude = (card) => card.agent_id === avoid || isStalled(card, stalled);
    const route = this.#context.router.forTask(request, this.#backlog.of);
    if (!route) return undefined;
    const { card, capability, pinned, reason } = route;
    const alone = pinned || (avoid !== undefined && this.#context.directory.card(avoid)?.pool === card.pool);
    const offer = capability.name === task.work.capability ? undefined : capability.name;
    return { pool: alone ? poolOfOne(card.agent_id) : card.pool, reason, offer, route };
  }

  /** For a new task that `find` could not place. Throws unless the capability is known and worth waiting for. */
  async search(task: Placeable, input: Payload): Promise<Place> {
    const { router } = this.#context;
    const request = requestFor(task, input);
    await router.discover(request);
    const place = this.find(task, input) ?? this.find(task, input, new Set());
    if (place) return place;
    if (router.mayWait(request)) return waitingPlace(task);
    throw router.refusal(request);
  }

  /** Routes a stored task again: after a delay, for a retry, or away from an agent that has changed. */
  async reroute(stored: StoredTask): Promise<void> {
    const { store } = this.#context;
    const { task } = stored;
    const { generation } = task;
    try {
      const { packed, input } = await loadInput(this.#context, stored);
      // Another instance is the better bet after a failure, but a session or a preempted task has no reason to move.
      const avoid = task.error && task.error.code !== "PREEMPTED" && !task.terms?.session ? task.owner : undefined;
      const { pool, reason, offer } =
        (avoid && this.find(task, input, undefined, avoid.agent_id)) ??
        this.find(task, input) ??
        (await this.search(task, input).catch((error: unknown) => {
          // It was accepted, so it waits for a fitting agent to come back.
          if (error instanceof ReachError && error.code === "NO_CANDIDATE") return waitingPlace(task);
          throw error;
        }));
      await store.apply(stored, { type: "route", generation, pool, reason, offer }, { input: packed });
    } catch (error) {
      if (!(error instanceof ReachError) || error.retryable) throw error;
      await store.apply(stored, { type: "refuse", generation, error: error.toJSON() });
    }
  }
}

/** The bridge to the mesh in which the task is under way. No other agent could pick it up. */
function bridgeOf({ owner, memo, hold, resume_only }: Placeable): string | undefined {
  const resumes = memo !== undefined && (resume_only || hold !== undefined);
  return resumes && owner && isPeer(owner.agent_id) ? owner.agent_id : undefined;
}

export function requestFor(task: Placeable, input: Payload): RouteRequest {
  const { work, terms } = task;
  const target = bridgeOf(task);
  const { capability, source_agent: caller, tenant = DEFAULT_TENANT } = work;
  return {
    capability,
    options: target ? { ...terms, target } : (terms ?? {}),
    caller,
    tenant,
    input,
    exclude: undefined,
  };
}

export function waitingPlace({ work, terms }: Placeable): Place {
  const need = [work.capability, terms?.target ?? "", ...(terms?.requires ?? [])].join("\n");
  return { pool: waitingPool(need), reason: "no fitting agent is online, so it waits for one" };
}

const poolsOfOne = new WeakMap<Card, string>();

function isStalled(card: Card, stalled: Set<string>): boolean {
  if (!poolsOfOne.has(card)) poolsOfOne.set(card, poolOfOne(card.agent_id));
  return stalled.has(card.pool) || stalled.has(poolsOfOne.get(card) ?? "");
}

/** `copy` is the packed input, if a queue entry carried it. */
export async function loadInput(
  { store, blobs }: Context,
  stored: StoredTask,
  copy?: string,
): Promise<{ packed: string; input: Payload }> {
  const packed = copy ?? (await store.readInput(stored));
  if (packed !== undefined) return { packed, input: await blobs.unpack(packed) };
  throw new ReachError("NOT_FOUND", "The task's input has passed the mesh's retention. Submit it again.");
}
