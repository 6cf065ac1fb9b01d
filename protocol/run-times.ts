// Run times as counts in buckets 2% wide. Unlike percentiles, counts from many agents and days can be added up.
import { z } from "zod";

const GROWTH = Math.log(1.02);
const SAMPLES_TO_LOWER = 200;
const SHORTEST_TIMEOUT = 5000;
/** Timed-out runs count, so an agent that always hangs would otherwise triple its timeout without end. */
const LONGEST_TIMEOUT = 86_400_000;

export const histogramSchema = z.record(z.string().regex(/^\d{1,4}$/), z.number().int().min(0));
export type Histogram = Record<number, number>;

export function addRun(histogram: Histogram, ms: number): void {
  const bucket = ms > 1 ? Math.ceil(Math.log(ms) / GROWTH) : 0;
  histogram[bucket] = (histogram[bucket] ?? 0) + 1;
}

export function addAll(histogram: Histogram, more: Histogram): Histogram {
  for (const [bucket, count] of Object.entries(more)) histogram[+bucket] = (histogram[+bucket] ?? 0) + count;
  return histogram;
}

/** The larger of 1.5 × P95 and 3 × P99, and whether there are enough runs for it to lower a timeout. */
export function learnTimeout(histogram: Histogram): { ms: number; may_lower: boolean } {
  const buckets = Object.entries(histogram);
  const samples = buckets.reduce((sum, [, count]) => sum + count, 0);
  const percentile = (share: number): number => {
    let seen = 0;
    for (const [bucket, count] of buckets) {
      seen += count;
      if (seen >= samples * share) return Math.exp(+bucket * GROWTH);
    }
    return 0;
  };
  const ms = Math.max(1.5 * percentile(0.95), 3 * percentile(0.99), SHORTEST_TIMEOUT);
  return { ms: Math.round(Math.min(ms, LONGEST_TIMEOUT)), may_lower: samples >= SAMPLES_TO_LOWER };
}
