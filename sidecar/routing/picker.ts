// Scoring everyone would cost more as the mesh grows, and would send every caller to the same agent at once.
// The best of a few random candidates does neither.
import type { Card } from "../../protocol/card.js";
import { serviceOf } from "../../protocol/names.js";
import type { Candidate, Group, Tier, Version } from "./field.js";
import { type Profile, profileOf } from "./profiles.js";
import { costOf } from "./score.js";

const CHOICES = 4;
/** Draws after which usable candidates are evidently rare, and are looked for in order. */
const DRAWS = 16;
/** Latencies are estimates. Blurring them by this much keeps a lucky agent from taking all of its equals' work. */
const BLUR = 0.2;

/** Chooses within one tier. Its fields describe the decision in hand, so that deciding allocates nothing. */
export class Picker {
  profile: Profile = profileOf(undefined);
  now = 0;
  exclude: ((card: Card) => boolean) | undefined;
  /** The load to count for a task. Undefined for a call. */
  queued: ((card: Card) => number) | undefined;
  /** Whether suspect and ejected agents will do, for want of any other. */
  desperate = false;
  readonly #random: () => number;
  readonly #compared: Candidate[] = [];
  #count = 0;

  constructor(random: () => number) {
    this.#random = random;
  }

  /** The candidates that the last choice was made among. */
  get compared(): Candidate[] {
    return this.#compared.slice(0, this.#count);
  }

  isUsable(candidate: Candidate): boolean {
    return (this.desperate || candidate.vitals.standing === "healthy") && !this.exclude?.(candidate.card);
  }

  loadOf(candidate: Candidate): number {
    return this.queued ? this.queued(candidate.card) : candidate.vitals.load(this.now);
  }

  pick(tier: Tier): Candidate | undefined {
    if (tier.onlyCanary) return this.#pickVersion(tier.onlyCanary);
    const best = this.#best(tier);
    // Scores choose the service. Within it only the weights choose the version, so a canary gets exactly its share.
    const versions = best && tier.canaries.size > 0 && tier.canaries.get(serviceOf(best.card.agent_id));
    return versions ? this.#pickVersion(versions) : best;
  }

  #pickVersion(versions: Version[]): Candidate | undefined {
    let total = 0;
    for (const { weight } of versions) total += weight;
    let point = this.#random() * total;
    let drawn: Version | undefined;
    for (drawn of versions) {
      point -= drawn.weight;
      if (point < 0) break;
    }
    return drawn && (this.#best(drawn) ?? this.#pickVersion(versions.filter((version) => version !== drawn)));
  }

  #best({ members, closest }: Group): Candidate | undefined {
    this.#count = 0;
    if (closest) this.#draw(closest, CHOICES / 2);
    this.#draw(members, CHOICES);
    if (this.#count < 2) return this.#count === 1 ? this.#compared[0] : undefined;
    let best: Candidate | undefined;
    let lowest = Number.POSITIVE_INFINITY;
    for (let at = 0; at < this.#count; at++) {
      const candidate = this.#compared[at] as Candidate;
      const chance = this.#random();
      // The last term settles ties, which a profile that ignores latency would leave to the order.
      const cost = costOf(candidate, this.profile, this.loadOf(candidate), this.now, 1 + BLUR * chance) + chance * 1e-9;
      if (cost < lowest) {
        best = candidate;
        lowest = cost;
      }
    }
    return best;
  }

  /** Adds distinct usable members until `wanted` are being compared or there are no more. */
  #draw(members: Candidate[], wanted: number): void {
    const { length } = members;
    for (let draws = length > wanted ? DRAWS : 0; draws > 0 && this.#count < wanted; draws--) {
      this.#consider(members[Math.floor(this.#random() * length)] as Candidate);
    }
    if (this.#count >= wanted) return;
    const start = length > 1 ? Math.floor(this.#random() * length) : 0;
    for (let step = 0; step < length && this.#count < wanted; step++) {
      this.#consider(members[(start + step) % length] as Candidate);
    }
  }

  #consider(candidate: Candidate): void {
    for (let at = 0; at < this.#count; at++) if (this.#compared[at] === candidate) return;
    if (this.isUsable(candidate)) this.#compared[this.#count++] = candidate;
  }
}
