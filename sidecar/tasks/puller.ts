import { setImmediate as nextTurn } from "node:timers/promises";
import { type Entry, listQueues, type Queue, type Queues } from "../../broker/queues.js";
import { HIGHEST_PRIORITY } from "../../protocol/options.js";
import { subjects } from "../../protocol/subjects.js";
import { levelOf } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { Executor, TaskSource } from "../execution/executor.js";

interface Level extends Queue {
  priority: number;
  nested: boolean;
  /** It may hold entries. */
  rang: boolean;
}

const MAX_PULL = 256;
/** In a cluster, a bell can ring just before the consumer's leader has the entry. */
const CLUSTER_ECHO = 20;

/**
 * Fetches tasks for free slots, most urgent level first, and never more than can start. The stream rings a bell for
 * each entry, so an idle agent makes no requests.
 */
export class Puller implements TaskSource {
  gate = 0;

  readonly #context: Context;
  readonly #executor: Executor;
  readonly #queues: Queues;
  readonly #pools: string[];
  readonly #accept: (entry: Entry) => void | Promise<void>;
  /** Most urgent first. */
  readonly #levels: Level[] = [];
  readonly #byBell = new Map<string, Level>();
  #rung = 0;
  #enabled = false;
  #round: Promise<void> | undefined;
  /** Storage does not answer, so calls must not wait behind pulls. */
  #stalled = false;
  #echo: Set<Level> | undefined;

  constructor(
    context: Context,
    executor: Executor,
    queues: Queues,
    pools: string[],
    accept: (entry: Entry) => void | Promise<void>,
  ) {
    this.#context = context;
    this.#executor = executor;
    this.#queues = queues;
    this.#pools = pools;
    this.#accept = accept;
    for (let priority = HIGHEST_PRIORITY; priority >= 1; priority--) {
      for (const nested of [true, false]) {
        for (const pool of pools) {
          const level = { pool, level: levelOf(priority, nested), priority, nested, rang: false };
          this.#levels.push(level);
          this.#byBell.set(bellOf(level), level);
        }
      }
    }
    for (const pool of pools)
      context.broker.listen(bellOf({ pool, level: "*" }), ({ subject }) => this.#onBell(subject));
    context.broker.on("reconnect", () => void this.survey());
  }

  /** Finds what was queued while this sidecar could not hear. If storage does not answer, the next sweep tells. */
  async survey(): Promise<void> {
    const found = await Promise.all(this.#pools.map((pool) => listQueues(this.#context.broker, pool).catch(() => [])));
    this.ring(found.flat());
  }

  ring(queues: Queue[]): void {
    for (const queue of queues) if (this.#pools.includes(queue.pool)) this.#mark(this.#byBell.get(bellOf(queue)), true);
    this.wake();
  }

  /** Resolves once a pull in flight has ended. */
  async enable(enabled: boolean): Promise<void> {
    this.#enabled = enabled;
    this.wake();
    await this.#round;
  }

  wake(): void {
    if (this.#round || this.#rung === 0 || !this.#enabled) return;
    const first = this.#levels.find((level) => level.rang && this.#roomAt(level) > 0);
    if (!first) return;
    if (!this.#stalled) this.gate = first.priority;
    this.#round = this.#pullRound()
      .catch((error: unknown) => this.#context.log.error({ err: error }, "Pulling tasks failed"))
      .then(() => {
        this.#round = undefined;
        this.wake();
        this.#executor.startWaiting();
      });
  }

  #onBell(subject: string): void {
    const level = this.#byBell.get(subject);
    if (!level) return;
    if (this.#context.settings.replicas > 1) this.#ringAgainSoon(level);
    if (level.rang) return;
    this.#mark(level, true);
    this.wake();
  }

  #ringAgainSoon(level: Level): void {
    if (!this.#echo) {
      const echo = new Set<Level>();
      this.#echo = echo;
      // Gather for one period and wait another, so that the last bell gets its full delay too.
      setTimeout(() => {
        this.#echo = undefined;
        setTimeout(() => this.ring([...echo]), CLUSTER_ECHO).unref();
      }, CLUSTER_ECHO).unref();
    }
    this.#echo.add(level);
  }

  #mark(level: Level | undefined, rang: boolean): void {
    if (!level || level.rang === rang) return;
    level.rang = rang;
    this.#rung += rang ? 1 : -1;
  }

  #roomAt({ nested, priority }: Level): number {
    return this.#executor.room(nested, priority);
  }

  /**
   * One pass from the top. A level that was just emptied does not hold up those below it, even if it rings again
   * meanwhile; otherwise a steady trickle of urgent tasks would starve the rest while slots stand free.
   */
  async #pullRound(): Promise<void> {
    // Slots that come free in the same turn share a pull.
    await nextTurn();
    let full = false;
    for (const level of this.#levels) {
      if (!this.#enabled) break;
      if (!level.rang || (full && !level.nested)) continue;
      this.gate = this.#stalled ? 0 : level.priority;
      this.#executor.startWaiting();
      const wanted = Math.min(this.#roomAt(level), MAX_PULL);
      if (wanted <= 0) {
        full = true;
        continue;
      }
      if (await this.#pull(level, wanted)) return this.#endRound(false);
    }
    this.#endRound(true);
  }

  #endRound(reachedBottom: boolean): void {
    this.gate = 0;
    if (reachedBottom) this.#executor.startWaiting();
  }

  /** True if the level may hold more, so the next free slot must be offered from the top again. */
  async #pull(level: Level, wanted: number): Promise<boolean> {
    this.#mark(level, false);
    const { entries, answered } = await this.#queues.pull(level, wanted);
    this.#stalled = !answered && entries.length === 0;
    const last = entries[wanted - 1];
    // Redeliveries are not in the count of what is behind.
    const more = last !== undefined && (last.behind > 0 || last.deliveries > 1);
    if (more || (!answered && this.#context.broker.connected)) this.#mark(level, true);
    const checks = entries.map(this.#accept).filter(Boolean);
    if (checks.length > 0) await Promise.all(checks);
    if (this.#stalled) {
      this.#endRound(true);
      await new Promise((resolve) => setTimeout(resolve, 200));
    }
    return more;
  }
}

const bellOf = ({ pool, level }: Queue): string => subjects.bell(subjects.queue(pool, level));
