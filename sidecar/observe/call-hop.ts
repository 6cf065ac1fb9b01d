import type { CallDelivery, CallEvent, RanEvent } from "../../protocol/call-events.js";
import type { ErrorInfo } from "../../protocol/errors.js";
import type { HopAttempt } from "../../protocol/reports.js";
import { rounded } from "../../protocol/statistics.js";
import type { TaskState } from "../../protocol/task.js";
import { describeWork, type HopDraft, isoOf, outcomeOf, wasAnswered } from "./hop.js";

/** An end that is reported at the deadline takes a moment to be stored. */
const REPORT_GRACE = 2000;

const VANISHED: ErrorInfo = {
  code: "OUTCOME_UNKNOWN",
  detail: "Its time ran out and nobody reported an end. The processes that held it have probably died.",
  retryable: false,
};

type Ending = Pick<CallEvent, "ended_at" | "error">;

export function stateOf(event: CallEvent): TaskState {
  const { ended_at, error } = event;
  if (ended_at === undefined) return event.type === "ran" ? "ack_received" : "delivered";
  if (!error) return "completed";
  return error.code === "CANCELLED" ? "cancelled" : error.code === "EXPIRED" ? "expired" : "failed";
}

/** Joins the two ends' accounts of one delivery. Either can be missing. */
function attemptOf(sent: CallDelivery | undefined, ran: RanEvent | undefined, rest: Ending, now: number): HopAttempt[] {
  const known = sent ?? ran;
  if (!known) return [];
  const { ended_at, error } = [sent, ran].find((side) => side?.ended_at !== undefined) ?? rest;
  const outcome = ended_at === undefined ? "running" : outcomeOf(error);
  const whole = Math.max(0, (ended_at ?? now) - known.started_at);
  const ranFor = ran?.ended_at === undefined ? undefined : ran.ended_at - ran.started_at;
  // The two clocks agree only to a millisecond or so, and the run must lie within the delivery.
  const latest = whole - Math.min(ranFor ?? 0, whole);
  const waited =
    outcome === "refused" ? whole : Math.min(Math.max(0, (ran ?? known).started_at - known.started_at), latest);
  return [
    {
      attempt: known.attempt,
      agent: known.agent,
      reason: sent?.reason,
      timeout: sent?.timeout,
      reached: outcome !== "refused" && (ran !== undefined || (outcome !== "running" && wasAnswered(error))),
      outcome,
      start_ms: known.started_at,
      queue_ms: waited,
      run_ms: outcome === "refused" ? 0 : (ranFor ?? whole - waited),
      error,
    },
  ];
}

function eventsOf(attempts: HopAttempt[], start: number): HopDraft["events"] {
  const events: HopDraft["events"] = [{ state: "pending", at_ms: start, attempt: 0 }];
  for (const [at, { attempt, agent, reason, reached, start_ms, queue_ms, run_ms, error }] of attempts.entries()) {
    events.push({ state: "routing", at_ms: start_ms, attempt, note: reason });
    events.push({ state: "delivered", at_ms: start_ms, attempt, agent });
    if (reached) events.push({ state: "ack_received", at_ms: start_ms + queue_ms, attempt, agent });
    const next = attempts[at + 1];
    if (!next) break;
    const at_ms = Math.min(start_ms + queue_ms + run_ms, next.start_ms);
    events.push({ state: "pending", at_ms, attempt, agent, note: error?.code });
  }
  return events;
}

/** A call's hop, from its events in order. If its sender died, the receivers' events tell the story alone. */
export function callHop(events: CallEvent[], now: number): HopDraft | undefined {
  const sent = events.findLast((event) => event.type === "sent");
  const bySpan = new Map(events.flatMap((event) => (event.type === "ran" ? [[event.span_id, event] as const] : [])));
  const runs = [...bySpan.values()].sort((a, b) => a.started_at - b.started_at);
  const lastRun = runs.at(-1);
  const source = sent ?? lastRun;
  if (!source) return undefined;

  const deadline = source.expires_at ?? Infinity;
  const overdue = now > deadline + REPORT_GRACE;
  const lastDelivery = sent?.deliveries.at(-1);
  // While the sender may yet try again, a receiver's failure is not the end.
  const lastWord = lastRun?.ended_at !== undefined && (!sent || !lastRun.error || overdue) ? lastRun : undefined;
  const vanished = overdue ? { ...source, ended_at: deadline, error: VANISHED } : undefined;
  const verdict = (sent?.ended_at === undefined ? (lastWord ?? vanished ?? lastRun) : sent) ?? source;
  const settled = verdict === lastRun && !lastWord ? { ...verdict, ended_at: undefined, error: undefined } : verdict;

  const unclaimed = runs.filter(({ error }) => !(sent && error?.not_started));
  const attempts = (sent?.deliveries ?? []).flatMap((delivery) => {
    const same = ({ agent, attempt }: RanEvent) => agent === delivery.agent && attempt === delivery.attempt;
    const at = delivery.error?.not_started ? -1 : unclaimed.findIndex(same);
    return attemptOf(delivery, at < 0 ? undefined : unclaimed.splice(at, 1)[0], settled, now);
  });
  attempts.push(...unclaimed.flatMap((ran) => attemptOf(undefined, ran, settled, now)));

  const start = (sent ?? runs[0] ?? source).started_at;
  const { ended_at, error } = settled;
  const state = stateOf(settled);
  const { agent, attempt = 0 } = attempts.at(-1) ?? {};
  const timeline = eventsOf(attempts, start);
  const end = Math.max(ended_at ?? now, timeline.at(-1)?.at_ms ?? start);
  const silent = sent?.ended_at === undefined ? "its sender reported no end" : undefined;
  if (ended_at !== undefined) timeline.push({ state, at_ms: end, attempt, agent, note: error?.code ?? silent });
  const duration_ms = ended_at === undefined ? undefined : rounded(end - start);
  const outcome = { state, agent, reason: lastDelivery?.reason, attempt, duration_ms, error, usage: sent?.usage };
  return {
    summary: { ...describeWork(source.work), kind: "call", started_at: isoOf(start), ...outcome },
    start,
    end,
    events: timeline,
    attempts,
    parties: [source.work.source_agent, ...attempts.map((one) => one.agent)],
    sampled: source.work.sampled,
  };
}
