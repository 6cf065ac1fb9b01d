import type { Capability, Card } from "../../protocol/card.js";
import { serviceOf } from "../../protocol/names.js";
import { groupBy } from "../maps.js";
import type { Latency, Vitals } from "./vitals.js";

/** Work goes to the first of these that has a usable agent. */
const RANKS = ["pinned", "primary", "backup", "peer"] as const;
export type Rank = (typeof RANKS)[number];

/** An agent that passed the hard filter. */
export interface Candidate {
  readonly card: Card;
  readonly capability: Capability;
  readonly capacity: number;
  readonly rank: Rank;
  /** 1 for an exact tag with every preferred tag; less for each shortfall. */
  readonly match: number;
  readonly weight: number;
  readonly vitals: Vitals;
  readonly latency: Latency;
}

/** Candidates to choose among. */
export interface Group {
  readonly members: Candidate[];
  /** Those with the best match, if not all have it. Random draws alone could miss them. */
  readonly closest: Candidate[] | undefined;
}

export interface Version extends Group {
  readonly name: string;
  readonly weight: number;
}

export interface Tier extends Group {
  readonly rank: Rank;
  /** For each `type:domain` that runs more than one version. */
  readonly canaries: Map<string, Version[]>;
  /** Set if the whole tier is one such service. */
  readonly onlyCanary: Version[] | undefined;
}

/** The candidates for one kind of request, arranged so that choosing costs the same however many there are. */
export interface Field {
  readonly tiers: Tier[];
  readonly byId: Map<string, Candidate>;
}

function toGroup(members: Candidate[]): Group {
  const best = members.reduce((highest, { match }) => Math.max(highest, match), 0);
  const closest = members.filter(({ match }) => match === best);
  return { members, closest: closest.length < members.length ? closest : undefined };
}

function toTier(rank: Rank, members: Candidate[]): Tier {
  const services = groupBy(members, ({ card }) => serviceOf(card.agent_id));
  const canaries = new Map<string, Version[]>();
  for (const [service, instances] of services) {
    const versions = groupBy(instances, ({ card }) => card.version);
    if (versions.size === 1) continue;
    const toVersion = ([name, replicas]: [string, Candidate[]]): Version => ({
      ...toGroup(replicas),
      name,
      weight: replicas.reduce((highest, { weight }) => Math.max(highest, weight), 0),
    });
    canaries.set(service, [...versions].map(toVersion));
  }
  const onlyCanary = services.size === 1 ? [...canaries.values()][0] : undefined;
  return { ...toGroup(members), rank, canaries, onlyCanary };
}

export function toField(candidates: Candidate[]): Field {
  const ranked = groupBy(candidates, ({ rank }) => rank);
  return {
    tiers: RANKS.filter((rank) => ranked.has(rank)).map((rank) => toTier(rank, ranked.get(rank) ?? [])),
    byId: new Map(candidates.map((candidate) => [candidate.card.agent_id, candidate])),
  };
}
