import type { Observed } from "./movement.js";
import type { Traffic } from "./traffic.js";

export interface Findings extends Observed, Traffic {
  /** Work that waited for the stand-ins, and how much they can run at once. */
  stand_ins: { waiting_before: number; waiting_after: number; capacity: number };
  call?: { agent?: string; error?: string; ms: number };
}

export const VERDICTS = {
  moved: "Its work moved to other agents.",
  no_work: "No work came, so nothing was seen to move. Run it under load, or add --call.",
  stuck: "Some of its work did not move.",
  failing: "Its work moved, but most of what the other agents ran failed.",
  overloaded: "Its work moved, but the other agents fell behind. Add capacity.",
  cover_lost: "A stand-in went away, so the drill ended early.",
};
export type Verdict = keyof typeof VERDICTS;

const FEW_FAILURES = 3;

export const passes = (verdict: Verdict): boolean => verdict === "moved" || verdict === "no_work";

/** A drill in which new work cannot move, or fails, has shown enough and ends at once. */
export function harmIn(seen: Observed & Traffic): Verdict | undefined {
  if (seen.failed_elsewhere >= FEW_FAILURES && 2 * seen.failed_elsewhere > seen.ended_elsewhere) return "failing";
  return seen.unplaced + seen.still_reached_it > 0 ? "stuck" : undefined;
}

export function verdictOn({ call, stand_ins, ...seen }: Findings): Verdict {
  const harm = harmIn(seen);
  if (harm) return harm;
  if (seen.queue_empty_after_ms === null || call?.error !== undefined) return "stuck";
  // The tasks that were queued for it were waiting already, and one round of work is within the noise.
  if (stand_ins.waiting_after > stand_ins.waiting_before + seen.queued + stand_ins.capacity) return "overloaded";
  return seen.started_elsewhere + seen.ended_elsewhere > 0 || call ? "moved" : "no_work";
}
