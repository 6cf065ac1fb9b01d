import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { type Entry, listQueues, type Queue, type Queues } from "../../broker/queues.js";
import { HIGHEST_PRIORITY } from "../../protocol/options.js";
import { subjects } from "../../protocol/subjects.js";
import { levelOf } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { Executor, TaskSource } from "../execution/executor.js";

interface Level extends Queue {
  priority: number;
  nested: boolean;
  /** At most this many entries wait there, going by the bells. Infinity if there is no telling. */
  expected: number;
}

const MAX_PULL = 256;
/** A bell can ring just before its consumer knows of the entry, above all in a cluster. */
const ECHO = 20;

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
          const level = { pool, level: levelOf(priority, nested), priority, nested, expected: 0 };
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
    for (const queue of queues)
      if (this.#pools.includes(queue.pool)) this.#expect(this.#byBell.get(bellOf(queue)), Infinity);
    this.wake();
  }

  /** About how many entries wait in the queues. */
  get backlog(): number {
    if (this.#rung === 0) return 0;
    return this.#levels.reduce((sum, { expected }) => sum + (expected === Infinity ? 1 : expected), 0);
  }

  get enabled(): boolean {
    return this.#enabled;
  }

  /** Resolves once a pull in flight has ended. */
  async enable(enabled: boolean): Promise<void> {
    this.#enabled = enabled;
    this.wake();
    await this.#round;
  }

  wake(): void {
    if (this.#round || this.#rung === 0 || !this.#enabled) return;
    const first = this.#levels.find((level) => level.expected > 0 && this.#roomAt(level) > 0);
    if (!first) return;
    if (!this.#stalled) this.gate = first.priority;
    this.#round = this.#pullRound()
      .catch((error: unknown) => this.#context.log.error({ err: error }, "Pulling tasks failed"))
      .then(() => {
        this.#round = undefined;
        this.gate = 0;
        this.wake();
        this.#executor.startWaiting();
      });
  }

  #onBell(subject: string): void {
    const level = this.#byBell.get(subject);
    if (!level) return;
    this.#expect(level, level.expected + 1);
    if (level.expected === 1) this.wake();
  }

  #ringAgainSoon(level: Level): void {
    if (!this.#echo) {
      const echo = new Set<Level>();
      this.#echo = echo;
      // Gather for one period and wait another, so that the last bell gets its full delay too.
      setTimeout(() => {
        this.#echo = undefined;
        setTimeout(() => this.ring([...echo]), ECHO).unref();
      }, ECHO).unref();
    }
    this.#echo.add(level);
  }

  #expect(level: Level | undefined, expected: number): void {
    if (!level) return;
    this.#rung += Number(expected > 0) - Number(level.expected > 0);
    level.expected = expected;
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
    const remaining = this.#levels.slice();
    while (this.#enabled) {
      const wave = this.#planWave(remaining);
      if (wave.length === 0) break;
      const pulled = await Promise.all(wave.map(([level, wanted]) => this.#pull(level, wanted)));
      const entries = pulled.flatMap(({ entries }) => entries);
      this.#stalled = entries.length === 0 && pulled.some(({ answered }) => !answered);
      if (this.#stalled) break;
      const overtaker = this.#overtakerOf(entries);
      this.gate = overtaker?.priority ?? wave.at(-1)?.[0].priority ?? 0;
      const checks = entries.map(this.#accept).filter(Boolean);
      if (checks.length > 0) await Promise.all(checks);
      // While a level holds more, the next free slot must be offered from the top again.
      if (overtaker || pulled.some(({ more }) => more)) return;
    }
    this.gate = 0;
    this.#executor.startWaiting();
    if (this.#stalled) await sleep(200);
  }

  /**
   * A more urgent level that rang during the pull and needs these entries' slots. Bells and answers come in order, so a
   * task that was accepted before a slot came free is never passed over.
   */
  #overtakerOf(entries: Entry[]): Level | undefined {
    const lowest = entries.at(-1)?.stored.task.work.priority ?? HIGHEST_PRIORITY;
    return this.#levels.find((level) => {
      const room = level.priority > lowest && level.expected > 0 ? this.#roomAt(level) : 0;
      return room > 0 && room <= entries.length;
    });
  }

  /** Shares the free slots out among the next levels, so that several can be pulled in one round trip. */
  #planWave(remaining: Level[]): [level: Level, wanted: number][] {
    const wave: [Level, number][] = [];
    let promised = 0;
    for (let level = remaining[0]; level; level = remaining[0]) {
      if (level.expected > 0) {
        if (wave.length === 0) {
          this.gate = this.#stalled ? 0 : level.priority;
          this.#executor.startWaiting();
        }
        const wanted = Math.min(this.#roomAt(level) - promised, level.expected, MAX_PULL);
        if (wanted <= 0 && wave.length > 0) break;
        if (wanted > 0) wave.push([level, wanted]);
        // A slot that comes free during this pass belongs to this level, not to one below it.
        else if (!level.nested) remaining.splice(1, Infinity, ...remaining.slice(1).filter(({ nested }) => nested));
        promised += wanted > 0 ? level.expected : 0;
      }
      remaining.shift();
    }
    return wave;
  }

  async #pull(level: Level, wanted: number): Promise<{ entries: Entry[]; answered: boolean; more: boolean }> {
    const { expected } = level;
    this.#expect(level, 0);
    const { entries, answered } = await this.#queues.pull(level, wanted);
    const last = entries[wanted - 1];
    // Redeliveries ring no bell, and are not in the count of what is behind.
    const unknown = last ? last.deliveries > 1 : !answered && this.#context.broker.connected;
    const behind = unknown ? Infinity : (last?.behind ?? 0);
    this.#expect(level, Math.max(level.expected, behind));
    if (expected < Infinity && entries.length + behind < expected) this.#ringAgainSoon(level);
    return { entries, answered, more: last !== undefined && behind > 0 };
  }
}

const bellOf = ({ pool, level }: Queue): string => subjects.bell(subjects.queue(pool, level));
