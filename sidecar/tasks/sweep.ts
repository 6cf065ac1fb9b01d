import type { ConsumerInfo } from "@nats-io/jetstream";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { TASK_STREAM } from "../../broker/layout.js";
import { consumerOf, listQueues, type Queue, Queues } from "../../broker/queues.js";
import { readMessage } from "../../broker/stream-reader.js";
import { reviveOverdueTimers } from "../../broker/timers.js";
import { subjects } from "../../protocol/subjects.js";
import { priorityOf } from "../../protocol/task.js";
import type { Chores } from "../chores.js";
import type { Context } from "../context.js";
import { poolIsWorking } from "../keeper/ask.js";
import { BACKLOG_TOPIC, type Backlog, type BacklogReport, isShort, readStorage } from "./backlog.js";
import { Evacuation } from "./evacuation.js";
import type { Placement } from "./placement.js";

const SWEEP = { v: 1, kind: "sweep" } as const;
/** A queue with members that has delivered nothing for this long may hide tasks past the default ttl. */
const STARVED_AFTER = 3_600_000;

/**
 * The recurring check on every queue with a backlog. It tells all sidecars the counts, and moves tasks out of pools
 * that nobody works on. Any sidecar may get the next tick.
 */
export class Sweep {
  /** Other checks that some sidecar must make every few seconds. */
  readonly duties: (() => Promise<void>)[] = [];

  readonly #context: Context;
  readonly #chores: Chores;
  readonly #backlog: Backlog;
  readonly #queues: Queues;
  readonly #evacuation: Evacuation;
  readonly #period: number;
  /** Queues that had nothing left to do, with how many entries they held then. Most queues are, most of the time. */
  readonly #quiet = new LRUCache<string, number>({ ttl: 30_000, maxSize: 100_000, sizeCalculation: () => 1 });
  #firstSeq = 0;
  #watchdog: NodeJS.Timeout | undefined;

  constructor(context: Context, chores: Chores, backlog: Backlog, placement: Placement) {
    this.#context = context;
    this.#chores = chores;
    this.#backlog = backlog;
    this.#queues = new Queues(context.broker, context.settings.lease);
    this.#evacuation = new Evacuation(context, this.#queues, placement);
    this.#period = context.settings.lease >= 5000 ? 2000 : 1000;
    chores.handle(SWEEP.kind, z.unknown(), async (_, storedAt) => {
      // Ticks pile up while no sidecar runs. Only a fresh one is worth the work, and a failed one is not worth repeating.
      if (context.clock.now() - storedAt > 2 * this.#period) return;
      const passes = [this.#run(), ...this.duties.map((duty) => duty())];
      await Promise.all(passes).catch((error: unknown) => context.log.debug({ err: error }, "A sweep failed"));
    });
  }

  /** Also sets the timer again whenever reports stop: one that falls due while the store is full stays unfired. */
  async start(): Promise<void> {
    const timer = await readMessage(this.#context.broker, TASK_STREAM, { last_by_subj: subjects.timer(SWEEP.kind) });
    if (!timer) await this.#setTimer();
    this.#backlog.onRoom = () => void this.#setTimer().catch(() => undefined);
    // At different times, or a thousand sidecars would all do it at once.
    const patience = this.#period * (4 + 4 * Math.random());
    this.#watchdog = setInterval(() => {
      if (performance.now() - this.#backlog.reportedAt > patience) this.#setTimer().catch(() => undefined);
    }, patience);
  }

  stop(): void {
    clearInterval(this.#watchdog);
  }

  #setTimer(): Promise<void> {
    return this.#chores.plan({ chore: SWEEP, timer: { name: SWEEP.kind, every: `${this.#period / 1000}s` } });
  }

  async #run(): Promise<void> {
    const { broker, address, directory, clock, store } = this.#context;
    // The store may have been full. This comes before the report, so that the next sweep makes up for a failure.
    const { report: last, reportedAt } = this.#backlog;
    if (!last || isShort(last.storage) || performance.now() - reportedAt > 3 * this.#period) {
      await reviveOverdueTimers(broker, store.writer, clock.now());
    }
    const [{ state }, queues, storage] = await Promise.all([
      broker.jsm.streams.info(TASK_STREAM),
      listQueues(broker),
      readStorage(broker),
    ]);
    // After a purge, the same count may stand for other entries.
    if (state.first_seq !== this.#firstSeq) this.#quiet.clear();
    this.#firstSeq = state.first_seq;
    const inspected = await Promise.all(
      queues
        .filter((queue) => this.#quiet.get(consumerOf(queue)) !== queue.entries)
        .map(async ({ entries, ...queue }) => {
          const info = await this.#queues.inspect(queue);
          if (info.num_pending + info.num_ack_pending === 0) this.#quiet.set(consumerOf(queue), entries);
          return { queue, info };
        }),
    );
    const busy = inspected.filter(({ info }) => info.num_pending + info.num_ack_pending > 0);
    const pools = [...new Set(busy.map(({ queue }) => queue.pool))];
    const working = await Promise.all(pools.map((pool) => poolIsWorking(this.#context, pool)));
    const stalled = new Set(pools.filter((_, at) => !working[at]));

    const oldest = await Promise.all(
      busy.map(({ queue, info }) => {
        const next = { seq: info.delivered.stream_seq + 1, next_by_subj: subjects.queue(queue.pool, queue.level) };
        return info.num_pending > 0 ? readMessage(broker, TASK_STREAM, next) : undefined;
      }),
    );

    const report: BacklogReport = {
      v: 1,
      queues: busy.map(({ queue, info }, at) => ({
        ...queue,
        waiting: info.num_pending,
        running: info.num_ack_pending,
        oldest_at: oldest[at]?.time.getTime(),
      })),
      stalled: [...stalled],
      storage,
    };
    broker.publish(subjects.gossip(BACKLOG_TOPIC, address), JSON.stringify(report));

    const backups = new Set(directory.cards().flatMap((card) => (card.tier === "backup" ? [card.pool] : [])));
    const purposeFor = (queue: Queue, info: ConsumerInfo) => {
      if (stalled.has(queue.pool)) return "stalled";
      if (info.num_pending === 0) return undefined;
      if (clock.now() - Date.parse(String(info.delivered.last_active ?? info.created)) > STARVED_AFTER)
        return "starved";
      return backups.has(queue.pool) ? "backup" : undefined;
    };
    for (const { queue, info } of busy.sort((a, b) => priorityOf(b.queue.level) - priorityOf(a.queue.level))) {
      const purpose = purposeFor(queue, info);
      if (purpose) await this.#evacuation.clear(queue, purpose, stalled, info.delivered.stream_seq + info.num_pending);
    }
  }
}
