// A new session goes where a hash says, so that callers agree without talking. A hash alone would move some
// sessions whenever a replica joins, so each caller also remembers where its sessions went.
import { LRUCache } from "lru-cache";
import { serviceOf } from "../../protocol/names.js";
import type { Member } from "../../protocol/subjects.js";
import type { Candidate, Field, Tier } from "./field.js";

const MAX_SESSIONS = 100_000;
/** One session may use several kinds of agent, and a stand-in while its own is away. */
const HOMES_PER_SESSION = 16;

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

export class Sessions {
  #homes: LRUCache<string, Member[]> | undefined;

  /** The session's instance within `tier`. Unless `bind`, a new choice is not remembered. */
  pick(session: string, field: Field, tier: Tier, isUsable: (candidate: Candidate) => boolean, bind: boolean) {
    this.#homes ??= new LRUCache({ maxSize: MAX_SESSIONS, sizeCalculation: () => 1 });
    const homes = this.#homes.get(session) ?? [];
    for (const { agent_id, incarnation } of homes) {
      const home = field.byId.get(agent_id);
      if (home?.rank === tier.rank && home.card.incarnation === incarnation && isUsable(home)) return home;
    }
    const chosen = this.#byHash(hash(session, 0x811c9dc5), tier, isUsable);
    if (chosen && bind) this.#homes.set(session, [...homes, chosen.card].slice(-HOMES_PER_SESSION));
    return chosen;
  }

  #byHash(seed: number, tier: Tier, isUsable: (candidate: Candidate) => boolean): Candidate | undefined {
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
}
