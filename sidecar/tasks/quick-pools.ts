import { MAX_HANDED } from "../../protocol/handover.js";
import type { Task } from "../../protocol/task.js";
import type { Backlog } from "./backlog.js";

/** After an offer that came to nothing, the pool's tasks go straight to its queue for this long. */
const COOL_OFF = 1000;
const MAX_POOLS = 10_000;

/** The pools whose work seems quick enough to be handed over. The agent that gets an offer has the last word. */
export class QuickPools {
  readonly #backlog: Backlog;
  /** With the time until which each is left alone. */
  readonly #pools = new Map<string, number>();

  constructor(backlog: Backlog) {
    this.#backlog = backlog;
  }

  learn(pool: string, quick: boolean): void {
    if (!quick) this.#pools.delete(pool);
    else if (!this.#pools.has(pool)) {
      if (this.#pools.size >= MAX_POOLS) this.#pools.clear();
      this.#pools.set(pool, 0);
    }
  }

  suits({ pool = "", state }: Task): boolean {
    const quietUntil = this.#pools.get(pool);
    if (quietUntil === undefined || state !== "routing") return false;
    return performance.now() >= quietUntil && this.#backlog.of(pool) < MAX_HANDED;
  }

  coolOff({ pool = "" }: Task): void {
    if (this.#pools.has(pool)) this.#pools.set(pool, performance.now() + COOL_OFF);
  }
}
