// Run times change with every run, so they live in a bucket that nobody follows. Only the timeout that comes from them
// enters the index, and only when it has really moved.
import { z } from "zod";
import type { Broker } from "../broker/connection.js";
import { RUN_TIMES_BUCKET } from "../broker/layout.js";
import { type Change, entryOf, escapeKey } from "../protocol/index-entries.js";
import { runTimesSchema } from "../protocol/registry-messages.js";
import { addAll, type Histogram, histogramSchema, learnTimeout } from "../protocol/run-times.js";
import type { Settings } from "../protocol/settings.js";
import { type IndexStore, isConflict } from "./index-store.js";

const DAY = 86_400_000;
const DAYS_KEPT = 7;
const REAL_CHANGE = 0.1;

/** A histogram for each day, by the number of the day since 1970. */
const storedSchema = z.object({ v: z.literal(1), days: z.record(z.string(), histogramSchema) });

interface Runs {
  pool: string;
  capability: string;
  histogram: Histogram;
}

export class TimeoutLearner {
  readonly #broker: Broker;
  readonly #store: IndexStore;
  readonly #settings: Settings;
  readonly #pending = new Map<string, Runs>();

  constructor(broker: Broker, store: IndexStore, settings: Settings) {
    this.#broker = broker;
    this.#store = store;
    this.#settings = settings;
  }

  report(body: unknown): void {
    const { pool, runs } = runTimesSchema.parse(body);
    for (const [capability, histogram] of runs) this.#add({ pool, capability, histogram });
  }

  /** Has the next flush look at every learned timeout, so that one whose runs have aged out goes too. */
  review(): void {
    for (const { pool, capability } of this.#store.catalog.all("timeout").values()) {
      this.#add({ pool, capability, histogram: {} });
    }
  }

  /** Stores what has been reported. Runs that another registry's write got ahead of wait for the next flush. */
  async flush(now: number): Promise<void> {
    for (const [subject, runs] of [...this.#pending]) {
      this.#pending.delete(subject);
      try {
        const week = await this.#merge(subject, runs.histogram, Math.floor(now / DAY));
        await this.#store.update(() => this.#changes(runs, week));
      } catch (error) {
        if (!isConflict(error)) throw error;
        this.#add(runs);
      }
    }
  }

  #add(runs: Runs): void {
    const subject = `$KV.${RUN_TIMES_BUCKET}.${runs.pool}.${escapeKey(runs.capability)}`;
    const earlier = this.#pending.get(subject);
    if (earlier) addAll(earlier.histogram, runs.histogram);
    else this.#pending.set(subject, runs);
  }

  /** Adds `histogram` to today's, and returns the sum of the last seven days. */
  async #merge(subject: string, histogram: Histogram, today: number): Promise<Histogram> {
    const stored = await this.#broker.jsm.streams.getMessage(`KV_${RUN_TIMES_BUCKET}`, { last_by_subj: subject });
    const all = stored?.data.length ? storedSchema.parse(stored.json()).days : {};
    const days = Object.fromEntries(Object.entries(all).filter(([day]) => Number(day) > today - DAYS_KEPT));
    if (Object.keys(histogram).length > 0) {
      days[today] = addAll(days[today] ?? {}, histogram);
      const expect = { lastSubjectSequence: stored?.seq ?? 0 };
      await this.#broker.js.publish(subject, JSON.stringify({ v: 1, days }), { expect });
    }
    return Object.values(days).reduce<Histogram>(addAll, {});
  }

  #changes({ pool, capability }: Runs, week: Histogram): Change[] {
    const name = `${pool}.${capability}`;
    const learned = learnTimeout(week);
    const hasEffect = Object.keys(week).length > 0 && (learned.may_lower || learned.ms > this.#settings.timeout);
    if (!hasEffect) return [{ kind: "timeout", name }];
    const current = this.#store.catalog.get("timeout", name);
    const isSame = current?.may_lower === learned.may_lower && Math.abs(learned.ms / current.ms - 1) < REAL_CHANGE;
    return isSame ? [] : [entryOf("timeout", { v: 1, pool, capability, ...learned })];
  }
}
