import { addTiming, newTiming, OTHER, type Statistics, type Timing } from "../../protocol/statistics.js";

const MAX_ROWS = 2000;
const PRUNE_EVERY = 60_000;
/** A row that has stood still for a day is forgotten. A full family makes room sooner. */
const KEEP = 86_400_000;
const KEEP_WHEN_FULL = 600_000;

export type Labels = Record<string, string>;

/** Running totals by labels. Past a limit, new labels are counted together. */
export class Family<Value> {
  readonly #rows = new Map<string, { labels: Labels; value: Value; usedAt: number }>();
  readonly #make: () => Value;
  #prunedAt = 0;

  constructor(make: () => Value) {
    this.#make = make;
  }

  get rows(): { labels: Labels; value: Value }[] {
    return [...this.#rows.values()];
  }

  /** `fixed` labels have few values and are never merged: tokens must not be added to money. */
  row(labels: Labels, fixed: Labels = {}, now = performance.now()): { value: Value } {
    if (now - this.#prunedAt > PRUNE_EVERY) this.#prune(now);
    let all = { ...labels, ...fixed };
    if (this.#rows.size >= MAX_ROWS && !this.#rows.has(JSON.stringify(all))) {
      all = { ...Object.fromEntries(Object.keys(labels).map((name) => [name, OTHER])), ...fixed };
    }
    const key = JSON.stringify(all);
    const row = this.#rows.get(key) ?? { labels: all, value: this.#make(), usedAt: now };
    row.usedAt = now;
    this.#rows.set(key, row);
    return row;
  }

  #prune(now: number): void {
    this.#prunedAt = now;
    const keep = this.#rows.size >= MAX_ROWS ? KEEP_WHEN_FULL : KEEP;
    for (const [key, { usedAt }] of this.#rows) if (now - usedAt > keep) this.#rows.delete(key);
  }
}

/** The sum of many reports, as Prometheus wants it. */
export class Counters {
  readonly requests = new Family<Timing>(newTiming);
  readonly attempts = new Family<Timing>(newTiming);
  readonly waits = new Family<Timing>(newTiming);
  readonly retries = new Family(() => 0);
  readonly ejections = new Family(() => 0);
  readonly usage = new Family(() => 0);

  add(agent: string, report: Statistics): void {
    for (const { kind, capability, retries, timing } of report.requests) {
      addTiming(this.requests.row({ capability }, { kind }).value, timing);
      this.retries.row({ capability }, { kind }).value += retries;
    }
    for (const { capability, timing } of report.attempts) {
      addTiming(this.attempts.row({ agent, capability }).value, timing);
    }
    for (const { priority, timing } of report.waits) {
      addTiming(this.waits.row({}, { priority: String(priority) }).value, timing);
    }
    for (const { tenant, capability, usage } of report.spent) {
      for (const [unit, amount] of Object.entries(usage)) {
        this.usage.row({ tenant, capability, agent }, { unit }).value += amount;
      }
    }
    for (const ejected of report.ejected) this.ejections.row({ agent: ejected }).value++;
  }
}
