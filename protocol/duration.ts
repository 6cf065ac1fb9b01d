import { z } from "zod";

const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const LONGEST = 366 * UNITS.d;
const FORM = /^(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)$/;

/** Text such as `30s`, parsed to milliseconds. A bare number is refused: people mean seconds as often as not. */
export const durationSchema = z.union([z.string(), z.number()]).transform((given, context) => {
  const text = String(given).trim().toLowerCase();
  const match = FORM.exec(text);
  const ms = match ? Math.round(Number(match[1]) * UNITS[match[2] as keyof typeof UNITS]) : undefined;
  if (ms !== undefined && ms <= LONGEST) return ms;
  let problem = `"${given}" is not a duration. Write it like 500ms, 30s, 5m, 2h or 7d`;
  if (match) problem = `"${given}" is too long. The limit is 366d`;
  else if (/^\d+(\.\d+)?$/.test(text)) problem = `${text} has no unit. Write ${text}s or ${text}ms`;
  context.addIssue(problem);
  return z.NEVER;
});

export const positiveDurationSchema = durationSchema.refine((ms) => ms > 0, "must be longer than 0");

/** The shortest exact form that `durationSchema` reads back. */
export function formatDuration(ms: number): string {
  const whole = Math.round(ms);
  for (const [unit, size] of Object.entries(UNITS)) {
    if (whole >= size && whole % size === 0) return `${whole / size}${unit}`;
  }
  return "0ms";
}
