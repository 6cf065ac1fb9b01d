import { z } from "zod";
import { USAGE_STREAM } from "../../broker/layout.js";
import { firstLineOf, type Line } from "../../broker/stream-cursor.js";
import { Follower } from "../../broker/stream-follower.js";
import { readPages } from "../../broker/stream-reader.js";
import { type Charge, ledgerEntrySchema } from "../../protocol/ledger-entry.js";
import type { CostQuery } from "../../protocol/queries.js";
import { COST_DIMENSIONS, type Costs } from "../../protocol/reports.js";
import { subjects } from "../../protocol/subjects.js";
import { usageSchema } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import { entryOf } from "../maps.js";
import { type CostKey, CostSheet } from "./cost-sheet.js";
import { isoOf } from "./hop.js";
import { SharedView } from "./shared-view.js";

const HOUR = 3_600_000;

const dimension = z.enum(COST_DIMENSIONS);
const askSchema = z.object({
  by: z.array(dimension),
  filter: z.partialRecord(dimension, z.string().optional()),
  since: z.number(),
  until: z.number().optional(),
  limit: z.number(),
});
type Ask = z.output<typeof askSchema>;

const totalSchema = z.object({ attempts: z.number(), run_ms: z.number(), usage: usageSchema });
const label = z.string().nullable().optional();
const costsSchema = z.object({
  by: z.array(dimension),
  since: z.string(),
  until: z.string(),
  units: z.array(z.string()),
  rows: z.array(z.object({ tenant: label, capability: label, agent: label, trace: label, ...totalSchema.shape })),
  omitted: z.number(),
  total: totalSchema,
});

function* chargesIn(message: Line): Generator<[CostKey, Charge]> {
  const entry = ledgerEntrySchema.safeParse(firstLineOf(message)).data;
  for (const charge of entry?.charges ?? []) {
    const { tenant, capability } = charge;
    yield [{ tenant, capability, agent: entry?.agent, trace: entry?.work?.trace_id }, charge];
  }
}

/** Totals from the usage stream. Whole hours are kept summed; traces, and the hours that a range cuts, are read again. */
export class CostBook {
  readonly #context: Context;
  readonly #hours = new Map<number, { first: number; last: number; sheet: CostSheet }>();
  readonly #follower: Follower;
  readonly #shared: SharedView<Ask, Costs>;
  #firstSeq = 0;

  constructor(context: Context) {
    this.#context = context;
    this.#follower = new Follower(context, USAGE_STREAM, subjects.usage, {
      take: (page) => this.#take(page),
      trim: (firstSeq) => {
        this.#firstSeq = firstSeq;
        for (const [start, { last }] of this.#hours) if (last < firstSeq) this.#hours.delete(start);
      },
      clear: () => this.#hours.clear(),
    });
    const compute = (ask: Ask) => this.#compute(ask);
    this.#shared = new SharedView(context, { topic: "costs", query: askSchema, answer: costsSchema, compute });
  }

  serve(): void {
    void this.#follower.follow(this.#context.closed, () => this.#shared.serve());
  }

  costs({ by, since, until, limit, ...filter }: CostQuery & { limit: number }): Promise<Costs> {
    const { clock, settings } = this.#context;
    const now = clock.now();
    return this.#shared.ask({
      by,
      filter,
      limit,
      since: since?.(now) ?? now - settings.retention,
      until: until?.(now),
    });
  }

  #take(page: Line[]): void {
    for (const message of page) {
      const start = Math.floor(message.time.getTime() / HOUR) * HOUR;
      const { seq } = message;
      const make = () => ({ first: seq, last: seq, sheet: new CostSheet(["tenant", "capability", "agent"]) });
      const hour = entryOf(this.#hours, start, make);
      hour.last = seq;
      for (const [key, charge] of chargesIn(message)) hour.sheet.sumFor(key).charge(charge);
    }
  }

  async #compute({ by, filter, since, until = Infinity, limit }: Ask): Promise<Costs> {
    const { broker, clock } = this.#context;
    const sheet = new CostSheet(by);
    const wanted = (key: CostKey) => COST_DIMENSIONS.every((name) => (filter[name] ?? key[name]) === key[name]);
    const read = async (subject: string, first: number, last: number) => {
      for await (const page of readPages(broker, USAGE_STREAM, subject, first - 1)) {
        for (const message of page) {
          if (message.seq > last) return;
          const time = message.time.getTime();
          if (time < since || time >= until) continue;
          for (const [key, charge] of chargesIn(message)) if (wanted(key)) sheet.sumFor(key).charge(charge);
        }
      }
    };

    if (filter.trace) await read(subjects.usageOf(filter.trace), 1, Infinity);
    else {
      await this.#follower.catchUp();
      for (const [start, { first, last, sheet: summed }] of [...this.#hours]) {
        if (start >= until || start + HOUR <= since) continue;
        const whole = start >= since && start + HOUR <= until && first >= this.#firstSeq;
        if (!whole || by.includes("trace")) await read(">", first, last);
        else for (const { key, sum } of summed.rows) if (wanted(key)) sheet.sumFor(key).add(sum);
      }
    }
    return { ...sheet.report(limit), since: isoOf(since), until: isoOf(Math.min(until, clock.now())) };
  }
}
