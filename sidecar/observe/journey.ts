import type { LedgerEntry } from "../../protocol/ledger-entry.js";
import type { Hop, Journey } from "../../protocol/reports.js";
import { rounded } from "../../protocol/statistics.js";
import { isFinished } from "../../protocol/task.js";
import { addUsage, type Usage } from "../../protocol/usage.js";
import { groupBy, sumOf } from "../maps.js";
import { diagnose } from "./diagnosis.js";
import { type HopDraft, isoOf } from "./hop.js";

const sumUsage = (all: (Usage | undefined)[]): Usage =>
  all.reduce((total: Usage, usage) => (usage ? addUsage(total, usage) : total), {});

function usageIn(entries: LedgerEntry[]): Usage | undefined {
  const usage = sumUsage(entries.flatMap(({ charges }) => charges.map((charge) => charge.usage)));
  return Object.keys(usage).length > 0 ? usage : undefined;
}

/** Anyone can join a trace by naming it. So a party sees its own hops and what they led to, not the whole trace. */
export function openTo(party: string, drafts: HopDraft[]): HopDraft[] {
  const children = groupBy(drafts, ({ summary }) => summary.parent_id);
  const open = new Set(drafts.filter(({ parties }) => parties.includes(party)));
  for (const { summary } of open) for (const child of children.get(summary.id) ?? []) open.add(child);
  return [...open];
}

/** Nests the hops of one trace. Usage comes from the ledger alone, so that nothing is counted twice. */
export function journeyOf(traceId: string, drafts: HopDraft[], ledger: LedgerEntry[]): Journey {
  const inOrder = drafts.toSorted((a, b) => a.start - b.start);
  const zero = inOrder[0]?.start ?? 0;
  const offset = (time: number) => rounded(Math.max(0, time - zero));
  const ids = new Set(drafts.map(({ summary }) => summary.id));
  const children = groupBy(inOrder, ({ summary: { parent_id = "" } }) => (ids.has(parent_id) ? parent_id : undefined));
  const entriesOf = groupBy(ledger, ({ work }) => work?.message_id);
  const all: Hop[] = [];

  const build = (draft: HopDraft): Hop => {
    const { summary } = draft;
    const entries = entriesOf.get(summary.id) ?? [];
    const attempts = draft.attempts.map((one, at) => {
      // Deliveries that spent no attempt share a number. The last of them gets the usage.
      const same = (other: { agent: string; attempt?: number }) =>
        other.agent === one.agent && other.attempt === one.attempt;
      const own = draft.attempts.findLastIndex(same) === at ? entries : [];
      const usage = usageIn(own.filter(({ agent, work }) => same({ agent, attempt: work?.attempt })));
      return {
        ...one,
        start_ms: offset(one.start_ms),
        queue_ms: rounded(one.queue_ms),
        run_ms: rounded(one.run_ms),
        usage,
      };
    });
    const below = (children.get(summary.id) ?? []).map(build);
    const usage = usageIn(entries);
    const queuedSince = draft.events.findLast(({ state }) => state !== "routing")?.at_ms ?? draft.start;
    const stillQueued = summary.state === "routing" ? Math.max(0, draft.end - queuedSince) : 0;
    const hop: Hop = {
      ...summary,
      usage,
      step: draft.step,
      start_ms: offset(draft.start),
      end_ms: offset(draft.end),
      reached: attempts.some((one) => one.reached),
      queue_ms: rounded(sumOf(attempts, (one) => one.queue_ms) + stillQueued),
      run_ms: rounded(sumOf(attempts, (one) => one.run_ms)),
      total_usage: sumUsage([usage, ...below.map((child) => child.total_usage)]),
      events: draft.events.map((event) => ({ ...event, at: isoOf(event.at_ms), at_ms: offset(event.at_ms) })),
      attempts,
      children: below,
    };
    all.push(hop);
    return hop;
  };

  const hops = (children.get(undefined) ?? []).map(build);
  const worst = hops.find(({ state }) => !isFinished(state)) ?? hops.find(({ state }) => state !== "completed");
  return {
    trace_id: traceId,
    state: worst?.state ?? "completed",
    started_at: isoOf(zero),
    duration_ms: all.reduce((latest, hop) => Math.max(latest, hop.end_ms), 0),
    sampled: drafts.every(({ sampled }) => sampled),
    omitted: 0,
    diagnosis: diagnose(hops),
    totals: {
      hops: all.length,
      attempts: sumOf(all, (hop) => hop.attempts.length),
      queue_ms: rounded(sumOf(all, (hop) => hop.queue_ms)),
      run_ms: rounded(sumOf(all, (hop) => hop.run_ms)),
      usage: usageIn(ledger) ?? {},
    },
    hops,
  };
}
