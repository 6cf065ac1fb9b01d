import { formatDuration } from "../../protocol/duration.js";
import type { Hop, HopAttempt, HopSummary, Journey } from "../../protocol/reports.js";
import { formatElapsed, formatUsage, plain, printTable } from "../output.js";

/** Above this, hops that simply completed get one line each. */
const DETAILED_HOPS = 30;

const joined = (parts: (string | false | undefined)[], by = ", "): string => parts.filter(Boolean).join(by);

function describeAttempt({
  attempt,
  agent,
  outcome,
  reached,
  queue_ms,
  run_ms,
  timeout,
  reason,
  usage,
}: HopAttempt): string {
  const result = joined([reached ? "reached" : outcome !== "refused" && "not confirmed", outcome]);
  const limit = timeout && `timeout ${formatDuration(timeout.ms)} (${timeout.layer})`;
  const facts = joined([
    `queued ${formatElapsed(queue_ms)}`,
    `ran ${formatElapsed(run_ms)}`,
    limit,
    formatUsage(usage),
  ]);
  return joined([`attempt ${attempt} on ${agent}: ${result}`, facts, reason && `chosen as: ${reason}`], "; ");
}

function detailsOf({ events, attempts, error }: Hop): string[] {
  const lines = [events.map(({ state, at_ms }) => `${state} +${formatElapsed(at_ms)}`).join(" → ")];
  for (const attempt of attempts) {
    lines.push(describeAttempt(attempt));
    if (attempt.error) lines.push(`  ${attempt.error.code}: ${attempt.error.detail}`);
  }
  if (error && error.code !== attempts.at(-1)?.error?.code) lines.push(`${error.code}: ${error.detail}`);
  return lines;
}

function* linesOf(hop: Hop, journey: Journey, first: string, rest: string): Generator<string> {
  const name = hop.step ? `${hop.step} (${hop.capability})` : hop.capability;
  const detailed = journey.totals.hops <= DETAILED_HOPS || hop.state !== "completed" || hop.attempts.length > 1;
  const facts = [
    hop.state,
    formatElapsed(hop.end_ms - hop.start_ms),
    !detailed && hop.agent,
    formatUsage(hop.total_usage),
  ];
  const mark = hop.id === journey.diagnosis?.hop && "← look here";
  yield first + joined([`${hop.kind} ${name}`, joined(facts), hop.id, mark], "  ");
  if (detailed) for (const line of detailsOf(hop)) yield `${rest}${hop.children.length > 0 ? "│" : " "}   ${line}`;
  for (const child of hop.children) {
    const last = child === hop.children.at(-1);
    yield* linesOf(child, journey, rest + (last ? "└─ " : "├─ "), rest + (last ? "   " : "│  "));
  }
}

export function printJourney(journey: Journey): void {
  const { trace_id, state, started_at, duration_ms, totals, omitted, diagnosis } = journey;
  const lines = [
    `trace ${trace_id}  ${joined([state, `started ${started_at}`, formatElapsed(duration_ms), formatUsage(totals.usage)])}`,
    "",
    ...journey.hops.flatMap((hop) => [...linesOf(hop, journey, "", "")]),
  ];
  if (!journey.sampled)
    lines.push("", "This trace came above the sampling limit, so calls that succeeded at once are missing.");
  if (omitted > 0)
    lines.push("", `${omitted} more hops are not shown. GET /v1/traces?trace_id=${trace_id} pages through all.`);
  if (diagnosis) lines.push("", diagnosis.text);
  console.log(lines.map(plain).join("\n"));
}

export function printHistory({ hops }: { hops: HopSummary[] }): void {
  if (hops.length === 0) return console.log("No work that fits has been recorded.");
  printTable(
    ["STARTED", "TRACE", "KIND", "CAPABILITY", "STATE", "AGENT", "TIME", "ERROR"],
    hops.map(({ started_at, trace_id, kind, capability, state, agent, duration_ms, error }) => {
      const time = duration_ms === undefined ? undefined : formatElapsed(duration_ms);
      return [started_at, trace_id, kind, capability, state, agent, time, error?.code];
    }),
  );
}
