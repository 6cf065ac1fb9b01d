// What a sidecar did since its last report. Each thing is counted by one sidecar only, so reports simply add up.
import { z } from "zod";
import { HOP_KINDS } from "./reports.js";
import { usageSchema } from "./usage.js";

export const STATISTICS_TOPIC = "statistics";
export const OK = "OK";
/** Stands for the labels that came after a limit was reached. */
export const OTHER = "(other)";

/** The buckets' upper bounds in milliseconds: from a call in memory to a long job. One more bucket takes the rest. */
export const BOUNDS = [
  0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 120_000, 300_000, 900_000,
];

const timingSchema = z.object({
  ok: z.number(),
  /** By error code. */
  errors: z.record(z.string(), z.number()),
  buckets: z.array(z.number()).length(BOUNDS.length + 1),
  sum: z.number(),
});
export type Timing = z.output<typeof timingSchema>;

export const statisticsSchema = z.object({
  v: z.literal(1),
  /** Calls that this sidecar sent, and tasks whose end it stored. */
  requests: z.array(
    z.object({ kind: z.enum(HOP_KINDS), capability: z.string(), retries: z.number(), timing: timingSchema }),
  ),
  /** What its agent ran. */
  attempts: z.array(z.object({ capability: z.string(), caller: z.string(), timing: timingSchema })),
  /** How long the tasks that it claimed had waited. */
  waits: z.array(z.object({ priority: z.number(), timing: timingSchema })),
  spent: z.array(z.object({ tenant: z.string(), capability: z.string(), usage: usageSchema })),
  ejected: z.array(z.string()),
  busy: z.number(),
  waiting: z.number(),
});
export type Statistics = z.output<typeof statisticsSchema>;

export const newTiming = (): Timing => ({ ok: 0, errors: {}, buckets: Array(BOUNDS.length + 1).fill(0), sum: 0 });

export function observe(timing: Timing, ms: number, errorCode?: string): void {
  if (errorCode === undefined) timing.ok++;
  else timing.errors[errorCode] = (timing.errors[errorCode] ?? 0) + 1;
  let bucket = 0;
  while (ms > (BOUNDS[bucket] ?? Infinity)) bucket++;
  timing.buckets[bucket] = (timing.buckets[bucket] ?? 0) + 1;
  timing.sum += ms;
}

export function addTiming(total: Timing, more: Timing): Timing {
  total.ok += more.ok;
  total.sum += more.sum;
  for (const [code, count] of Object.entries(more.errors)) total.errors[code] = (total.errors[code] ?? 0) + count;
  for (const [at, count] of more.buckets.entries()) total.buckets[at] = (total.buckets[at] ?? 0) + count;
  return total;
}

export const countOf = ({ buckets }: Timing): number => buckets.reduce((sum, count) => sum + count, 0);

/** Work that was stopped on purpose has not gone wrong. */
export const failuresOf = (timing: Timing): number =>
  countOf(timing) - timing.ok - (timing.errors.CANCELLED ?? 0) - (timing.errors.PREEMPTED ?? 0);

/** Interpolates within a bucket, as Prometheus does. */
export function percentile(timing: Timing, share: number): number | null {
  let rank = countOf(timing) * share;
  for (const [at, count] of timing.buckets.entries()) {
    const lower = BOUNDS[at - 1] ?? 0;
    if (count > 0 && rank <= count) return lower + ((BOUNDS[at] ?? lower) - lower) * (rank / count);
    rank -= count;
  }
  return null;
}

/** To the microsecond, which is as far as any of these figures is known. */
export const rounded = (value: number): number => Math.round(value * 1000) / 1000;
