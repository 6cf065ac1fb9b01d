import type { Charge } from "../../protocol/ledger-entry.js";
import type { CostDimension, CostRow, Costs, CostTotal } from "../../protocol/reports.js";
import { fromBillionths, toBillionths } from "../../protocol/usage.js";
import { entryOf } from "../maps.js";

export type CostKey = Partial<Record<CostDimension, string | null>>;

/** Whole numbers throughout, so that a total does not depend on the order of adding. */
export class CostSum {
  #attempts = 0;
  #microseconds = 0;
  readonly #billionths = new Map<string, bigint>();

  charge({ attempts = 0, run_ms = 0, usage = {} }: Charge): void {
    this.#attempts += attempts;
    this.#microseconds += Math.round(run_ms * 1000);
    for (const [unit, amount] of Object.entries(usage)) this.#addUnit(unit, toBillionths(amount));
  }

  add(other: CostSum): void {
    this.#attempts += other.#attempts;
    this.#microseconds += other.#microseconds;
    for (const [unit, amount] of other.#billionths) this.#addUnit(unit, amount);
  }

  get total(): CostTotal {
    const usage = Object.fromEntries(Array.from(this.#billionths, ([unit, amount]) => [unit, fromBillionths(amount)]));
    return { attempts: this.#attempts, run_ms: this.#microseconds / 1000, usage };
  }

  #addUnit(unit: string, amount: bigint): void {
    this.#billionths.set(unit, (this.#billionths.get(unit) ?? 0n) + amount);
  }
}

const TOKEN_UNITS = ["tokens", "input_tokens", "output_tokens"];

/** Sums, grouped by some of the dimensions. */
export class CostSheet {
  readonly #by: CostDimension[];
  readonly #rows = new Map<string, { key: CostKey; sum: CostSum }>();

  constructor(by: CostDimension[]) {
    this.#by = by;
  }

  get rows(): Iterable<{ key: CostKey; sum: CostSum }> {
    return this.#rows.values();
  }

  sumFor(key: CostKey): CostSum {
    const values = this.#by.map((dimension) => key[dimension] ?? null);
    const make = () => ({
      key: Object.fromEntries(this.#by.map((name, at) => [name, values[at]])),
      sum: new CostSum(),
    });
    return entryOf(this.#rows, JSON.stringify(values), make).sum;
  }

  /** The dearest rows first. */
  report(limit: number): Omit<Costs, "since" | "until"> {
    const all = new CostSum();
    const rows = Array.from(this.rows, ({ key, sum }): CostRow => {
      all.add(sum);
      return { ...key, ...sum.total };
    });
    const { total } = all;
    const units = Object.keys(total.usage).sort(
      (a, b) => TOKEN_UNITS.indexOf(a) - TOKEN_UNITS.indexOf(b) || a.localeCompare(b),
    );
    rows.sort((a, b) => {
      const unit = units.find((one) => a.usage[one] !== b.usage[one]);
      return unit ? (b.usage[unit] ?? 0) - (a.usage[unit] ?? 0) : b.run_ms - a.run_ms;
    });
    return { by: this.#by, units, rows: rows.slice(0, limit), omitted: Math.max(0, rows.length - limit), total };
  }
}

/** Costs as a grid, for a table or a CSV file. */
export function gridOf(
  { by, units, rows }: Costs,
  time = (ms: number): string | number => ms,
): { header: string[]; cells: (string | number | null)[][] } {
  return {
    header: [...by, "attempts", "run_ms", ...units],
    cells: rows.map((row) => [
      ...by.map((dimension) => row[dimension] ?? null),
      row.attempts,
      time(row.run_ms),
      ...units.map((unit) => row.usage[unit] ?? 0),
    ]),
  };
}
