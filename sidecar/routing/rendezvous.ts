import { serviceOf } from "../../protocol/names.js";
import type { Candidate, Tier } from "./field.js";

function hash(text: string, seed: number): number {
  let state = seed;
  for (let at = 0; at < text.length; at++) state = Math.imul(state ^ text.charCodeAt(at), 0x01000193);
  state = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
  state = Math.imul(state ^ (state >>> 13), 0xc2b2ae35);
  return (state ^ (state >>> 16)) >>> 0;
}

function highest<T>(items: T[], rate: (item: T) => number): T | undefined {
  let best: T | undefined;
  let top = Number.NEGATIVE_INFINITY;
  for (const item of items) {
    const rating = rate(item);
    if (rating > top) [best, top] = [item, rating];
  }
  return best;
}

/** The same for every caller that sees the same agents. */
export function chooseByHash(
  session: string,
  tier: Tier,
  isUsable: (candidate: Candidate) => boolean,
): Candidate | undefined {
  const seed = hash(session, 0x811c9dc5);
  const among = (members: Candidate[]) =>
    highest(members.filter(isUsable), ({ card, match }) => Math.log(match) * 2 ** 40 + hash(card.agent_id, seed));
  const first = among(tier.members);
  const versions = first && tier.canaries.get(serviceOf(first.card.agent_id));
  if (!versions) return first;
  // Weighted rendezvous hashing: each version wins in proportion to its weight.
  const version = highest(
    versions.filter(({ members }) => members.some(isUsable)),
    ({ name, weight }) => -weight / Math.log((hash(name, seed) + 0.5) / 2 ** 32),
  );
  return version && among(version.members);
}
