import { z } from "zod";
import type { Broker } from "../../broker/connection.js";
import { TASK_STREAM } from "../../broker/layout.js";
import { consumerOf, listQueues } from "../../broker/queues.js";
import { storageFull } from "../../broker/writer.js";
import { queueFull, shareOfQueue } from "../../protocol/admission.js";
import { ANY_ADDRESS, addressOf, senderOf, subjects } from "../../protocol/subjects.js";
import type { Context } from "../context.js";

/** What each sweep tells every sidecar. */
export const backlogReportSchema = z.object({
  v: z.literal(1),
  queues: z.array(
    z.object({
      pool: z.string(),
      level: z.string(),
      waiting: z.number(),
      running: z.number(),
      /** When the entry that has waited longest was stored. */
      oldest_at: z.number().optional(),
    }),
  ),
  /** Pools with a backlog and no member taking work. */
  stalled: z.array(z.string()),
  storage: z.object({ used: z.number(), limit: z.number() }),
});
export type BacklogReport = z.output<typeof backlogReportSchema>;

export const BACKLOG_TOPIC = "backlog";

/** A full store would refuse outcomes too, so submissions stop well before. */
const STORAGE_SHARE = 0.8;
const ASK_EVERY = 100;
/** No pool has this name. */
const STORAGE = "";

export const isShort = ({ used, limit }: BacklogReport["storage"]): boolean =>
  limit > 0 && used >= limit * STORAGE_SHARE;

export async function readStorage({ jsm }: Broker): Promise<BacklogReport["storage"]> {
  const { storage, limits } = await jsm.getAccountInfo();
  return { used: storage, limit: limits.max_storage };
}

/** This sidecar's estimate of each pool's queue: the last sweep's count, and its own submissions since. */
export class Backlog {
  readonly listeners: ((report: BacklogReport) => void)[] = [];
  report: BacklogReport | undefined;
  /** On `performance.now()`. */
  reportedAt = performance.now();
  /** The address of the sidecar that made the report. */
  reporter: string | undefined;
  stalled = new Set<string>();
  /** Called when a store that was short turns out to have room, ahead of any report. */
  onRoom: () => void = () => {};

  readonly #context: Context;
  readonly #stored = new Map<string, number>();
  readonly #writing = new Map<string, number>();
  readonly #questions = new Map<string, Promise<void>>();
  #storage = { used: 0, limit: 0 };

  constructor(context: Context) {
    this.#context = context;
    context.broker.listen(subjects.gossip(BACKLOG_TOPIC, ANY_ADDRESS), (message) => {
      const report = backlogReportSchema.parse(message.json());
      this.report = report;
      this.reporter = addressOf(senderOf(message.subject));
      this.#storage = report.storage;
      this.reportedAt = performance.now();
      this.stalled = new Set(report.stalled);
      this.#stored.clear();
      for (const { pool, waiting } of report.queues) this.adjust(pool, waiting);
      for (const listener of this.listeners) listener(report);
    });
  }

  readonly of = (pool: string): number => (this.#stored.get(pool) ?? 0) + (this.#writing.get(pool) ?? 0);

  adjust(pool: string, change: number): void {
    this.#stored.set(pool, Math.max(0, (this.#stored.get(pool) ?? 0) + change));
  }

  get storageIsShort(): boolean {
    return isShort(this.#storage);
  }

  /** Reports stop while the store is full, so ask the broker before refusing anything. */
  async checkStorage(): Promise<void> {
    if (!this.storageIsShort) return;
    await this.#askOnce(STORAGE, async () => {
      this.#storage = await readStorage(this.#context.broker);
      if (!this.storageIsShort) this.onRoom();
    });
    if (this.storageIsShort) throw storageFull();
  }

  /** Runs a write that adds a task to the pool, unless the pool is too full for this priority. */
  async admit<T>(pool: string, limit: number, priority: number, write: () => Promise<T>): Promise<T> {
    const share = shareOfQueue(limit, priority);
    if (this.of(pool) >= share) await this.#recount(pool);
    if (this.of(pool) >= share) throw queueFull(`The queue of the pool ${pool}`, this.of(pool), priority, 2000);
    this.#writing.set(pool, (this.#writing.get(pool) ?? 0) + 1);
    try {
      const written = await write();
      this.adjust(pool, 1);
      return written;
    } finally {
      const writing = (this.#writing.get(pool) ?? 1) - 1;
      if (writing > 0) this.#writing.set(pool, writing);
      else this.#writing.delete(pool);
    }
  }

  /** The estimate does not see tasks start, so ask the broker before refusing anything. */
  #recount(pool: string): Promise<void> {
    const { broker } = this.#context;
    return this.#askOnce(pool, async () => {
      const before = this.#stored.get(pool) ?? 0;
      const queues = await listQueues(broker, pool);
      const infos = await Promise.all(queues.map((queue) => broker.jsm.consumers.info(TASK_STREAM, consumerOf(queue))));
      this.adjust(pool, infos.reduce((sum, info) => sum + info.num_pending, 0) - before);
    });
  }

  /** A flood of refusals shares one question to the broker. If that fails, what was known stands. */
  #askOnce(topic: string, ask: () => Promise<void>): Promise<void> {
    let question = this.#questions.get(topic);
    if (!question) {
      question = ask()
        .catch(() => undefined)
        .finally(() => setTimeout(() => this.#questions.delete(topic), ASK_EVERY).unref());
      this.#questions.set(topic, question);
    }
    return question;
  }
}
