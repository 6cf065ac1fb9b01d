import type { Work } from "../../protocol/envelope.js";
import type { ErrorInfo } from "../../protocol/errors.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { HopAttempt, HopEvent, HopSummary } from "../../protocol/reports.js";

/** A hop before it has a place in a tree. Its `_ms` offsets still count from the epoch. */
export interface HopDraft {
  summary: HopSummary;
  step?: string;
  start: number;
  end: number;
  events: Omit<HopEvent, "at">[];
  attempts: HopAttempt[];
  /** Who may read it, besides operators. */
  parties: (string | undefined)[];
  sampled: boolean;
}

export const isoOf = (time: number): string => new Date(time).toISOString();

export const describeWork = (work: Work) => ({
  id: work.message_id,
  trace_id: work.trace_id,
  parent_id: work.parent_id,
  capability: work.capability,
  caller: work.source_agent,
  tenant: work.tenant ?? DEFAULT_TENANT,
  priority: work.priority,
});

export function outcomeOf(error: ErrorInfo | undefined): HopAttempt["outcome"] {
  if (!error) return "completed";
  if (error.not_started) return "refused";
  if (error.code === "OUTCOME_UNKNOWN") return "unknown";
  return error.code === "CANCELLED" || error.code === "PREEMPTED" ? "cancelled" : "failed";
}

/** Only an agent that had the work can have ended it like this. */
export const wasAnswered = (error: ErrorInfo | undefined): boolean =>
  !error || (error.code === "AGENT_ERROR" && !error.not_started);
