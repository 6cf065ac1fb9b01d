import type { Card } from "../../protocol/card.js";
import { serviceOf } from "../../protocol/names.js";
import type { Candidate, Field } from "./field.js";
import type { Picker } from "./picker.js";
import type { Plan } from "./plan.js";
import type { Route, RouteRequest } from "./route.js";
import { factorsOf } from "./score.js";

export interface CandidateReport extends Partial<ReturnType<typeof factorsOf>> {
  agent_id: string;
  version: string;
  /** The offer that matched. */
  capability?: string;
  rank?: Candidate["rank"];
  /** The part of its service's work that its version gets, where several versions run. */
  version_share?: number;
  /** Why it gets no work now. Absent for an agent that may be chosen. */
  ruled_out?: string;
}

export interface Explanation {
  capability: string;
  /** What the name stands for, with the required tags. */
  tags: string[];
  profile: string;
  /** One real draw. Among near equals it varies. */
  chosen: string | null;
  reason: string;
  candidates: CandidateReport[];
}

/** Candidates with their factors, as the decision in `picker` sees them. */
export function reportScores(candidates: Candidate[], picker: Picker): CandidateReport[] {
  const { profile, now } = picker;
  const fastest = candidates.reduce(
    (low, { latency }) => Math.min(low, latency.estimate(now)),
    Number.POSITIVE_INFINITY,
  );
  return candidates.map((candidate) => ({
    agent_id: candidate.card.agent_id,
    version: candidate.card.version,
    capability: candidate.capability.name,
    rank: candidate.rank,
    ...factorsOf(candidate, profile, picker.loadOf(candidate), now, fastest),
  }));
}

/** Every agent that offers the first tag: those in the running by score, then the rest. */
export function reportAll(plan: Plan, field: Field, request: RouteRequest, picker: Picker, route?: Route) {
  const { target } = request.options;
  const winner = route && field.byId.get(route.card.agent_id);
  const setAside = ({ card, rank, vitals }: Candidate): string | undefined => {
    if (target !== undefined) return card.agent_id === target ? undefined : `the target is ${target}`;
    if (vitals.standing !== "healthy" && !picker.desperate) return `it is ${vitals.standing} until it answers a probe`;
    return winner && rank !== winner.rank
      ? `it is a ${rank} agent, and a ${winner.rank} one can take the work`
      : undefined;
  };
  const shareOf = ({ card, rank }: Candidate): number | undefined => {
    const versions = field.tiers.find((tier) => tier.rank === rank)?.canaries.get(serviceOf(card.agent_id));
    const own = versions?.find(({ name }) => name === card.version);
    return versions && own && own.weight / versions.reduce((sum, { weight }) => sum + weight, 0);
  };
  const candidates = [...field.byId.values()];
  const scored = reportScores(candidates, picker).map((report, at): CandidateReport => {
    const candidate = candidates[at] as Candidate;
    return { ...report, version_share: shareOf(candidate), ruled_out: setAside(candidate) };
  });
  scored.sort((a, b) => Number(Boolean(a.ruled_out)) - Number(Boolean(b.ruled_out)) || (b.score ?? 0) - (a.score ?? 0));
  const judge = plan.judge(request);
  const filtered = plan.cards.flatMap((card: Card): CandidateReport[] => {
    const verdict = judge(card);
    return "cause" in verdict ? [{ agent_id: card.agent_id, version: card.version, ruled_out: verdict.why }] : [];
  });
  return [...scored, ...filtered];
}
