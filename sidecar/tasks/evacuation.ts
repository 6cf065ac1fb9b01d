import { LRUCache } from "lru-cache";
import { consumerOf, type Entry, type Queue, type Queues } from "../../broker/queues.js";
import type { StoredTask } from "../../broker/task-store.js";
import { isWaitingPool } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { isRunning } from "../../protocol/task.js";
import { isOverdue, type TaskChange } from "../../protocol/task-machine.js";
import type { Context } from "../context.js";
import { loadInput, type Place, type Placement, requestFor, waitingPlace } from "./placement.js";
import { isVoid, recover } from "./recovery.js";

/** Why a queue is looked into: nobody works on it, its agents are only backups, or it has long been passed over. */
export type Purpose = "stalled" | "backup" | "starved";

/** `gone`: the entry is void. `stuck`: it has nowhere better to go. `running`: an agent still has it. */
type Fate = "gone" | "stuck" | "running";

const PAGE = 256;
/** After this many looks, a full page of stuck tasks steps aside, in case those behind it can move. */
const LOOKS_BEFORE_PARKING = 8;

/** Moves queued tasks out of a pool that will not, or should not, run them. */
export class Evacuation {
  readonly #context: Context;
  readonly #queues: Queues;
  readonly #placement: Placement;
  readonly #clearing = new Set<string>();
  /** Queues in which nothing could move, with what the mesh looked like then. */
  readonly #hopeless = new LRUCache<string, string>({ ttl: 60_000, maxSize: 10_000, sizeCalculation: () => 1 });

  constructor(context: Context, queues: Queues, placement: Placement) {
    this.#context = context;
    this.#queues = queues;
    this.#placement = placement;
  }

  /** `contents` changes when the queue's entries do. */
  async clear(queue: Queue, purpose: Purpose, stalled: Set<string>, contents: number): Promise<void> {
    const name = consumerOf(queue);
    // A stalled pool's own agent may come back at any time, and its running tasks need watching, so it is never skipped.
    const skippable = purpose !== "stalled" || isWaitingPool(queue.pool);
    const situation = [this.#context.directory.revision, purpose === "backup" || contents, ...stalled].join();
    if (this.#clearing.has(name) || (skippable && this.#hopeless.get(name) === situation)) return;
    this.#clearing.add(name);
    try {
      if (await this.#clearPages(queue, purpose, stalled)) this.#hopeless.set(name, situation);
    } finally {
      this.#clearing.delete(name);
    }
  }

  /** True if it stopped at tasks that cannot move. */
  async #clearPages(queue: Queue, purpose: Purpose, stalled: Set<string>): Promise<boolean> {
    for (let parking = false; !this.#context.closed.aborted; ) {
      const { entries } = await this.#queues.pull(queue, PAGE);
      const blocks = entries.length === PAGE && purpose === "stalled";
      // A waiting pool turns over one page at a time, or it would go round for ever.
      parking &&= !isWaitingPool(queue.pool);
      parking ||= blocks && entries.every(({ deliveries }) => deliveries > LOOKS_BEFORE_PARKING);
      const fates = await Promise.all(entries.map((entry) => this.#settle(entry, queue, purpose, stalled, parking)));
      for (const [at, entry] of entries.entries()) {
        if (fates[at] === "gone") this.#queues.acknowledge(entry);
        else if (fates[at] === "stuck") this.#queues.release(entry);
      }
      if (entries.length < PAGE || !fates.includes("gone")) return fates.includes("stuck");
    }
    return false;
  }

  async #settle(entry: Entry, queue: Queue, purpose: Purpose, stalled: Set<string>, parking: boolean): Promise<Fate> {
    const { store } = this.#context;
    const latest = await store.read(entry.stored.task.work.message_id);
    if (!latest || isVoid(entry.stored.task, latest.task)) return "gone";
    if (isRunning(latest.task.state)) return (await recover(this.#context, latest)) ? "gone" : "running";
    const { change, input } = await this.#decide(latest, entry, queue, purpose, stalled, parking);
    if (!change) return "stuck";
    return isVoid(entry.stored.task, (await store.apply(latest, change, { input })).stored.task) ? "gone" : "running";
  }

  async #decide(
    latest: StoredTask,
    entry: Entry,
    queue: Queue,
    purpose: Purpose,
    stalled: Set<string>,
    parking: boolean,
  ): Promise<{ change?: TaskChange; input?: string }> {
    const { task } = latest;
    const { generation } = task;
    if (isOverdue(task, this.#context.clock.now())) return { change: { type: "expire" } };
    if (purpose === "starved") return {};
    try {
      const { packed, input } = await loadInput(this.#context, latest, entry.stored.body);
      let place: Place | undefined = this.#placement.find(task, input, stalled);
      if (!place) {
        await this.#context.router.discover(requestFor(task, input));
        place = this.#placement.find(task, input, stalled);
      }
      if (place?.pool === queue.pool || (purpose === "backup" && place?.route?.card.tier !== "primary"))
        place = undefined;
      if (parking) place ??= waitingPlace(task);
      if (!place) return {};
      const reason = `moved from ${queue.pool}: ${place.reason}`;
      return { change: { type: "route", generation, pool: place.pool, reason, offer: place.offer }, input: packed };
    } catch (error) {
      if (!(error instanceof ReachError) || error.retryable) throw error;
      return { change: { type: "refuse", generation, error: error.toJSON() } };
    }
  }
}
