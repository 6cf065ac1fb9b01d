import type { Capability, Card } from "../../protocol/card.js";
import type { RoutingOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import type { Candidate } from "./field.js";

export interface RouteRequest {
  /** A normalised tag, alias, intent or partial tag. */
  capability: string;
  options: RoutingOptions;
  caller: string;
  tenant: string;
  input: Payload;
  exclude?: (card: Card) => boolean;
}

export interface Route {
  readonly card: Card;
  /** The offer that matched. */
  readonly capability: Capability;
  readonly reason: string;
  /** Chosen by a target, a session or a static route: a task goes to this instance's pool of one. */
  readonly pinned: boolean;
}

/** How many tasks wait for a pool. */
export type Backlog = (pool: string) => number;

type Basis = "score" | "target" | "session";

export class Choice implements Route {
  readonly card: Card;
  readonly capability: Capability;
  readonly pinned: boolean;
  readonly candidate: Candidate;
  readonly #basis: Basis;
  readonly #among: number;
  readonly #profile: string;

  constructor(candidate: Candidate, basis: Basis, among: number, profile: string) {
    this.card = candidate.card;
    this.capability = candidate.capability;
    this.pinned = basis !== "score" || candidate.rank === "pinned";
    this.candidate = candidate;
    this.#basis = basis;
    this.#among = among;
    this.#profile = profile;
  }

  get reason(): string {
    const { rank } = this.candidate;
    if (this.#basis !== "score") return this.#basis;
    if (rank === "pinned") return "static route";
    const kind = rank === "primary" ? "candidate" : rank;
    return this.#among === 1 ? `the only ${kind}` : `${this.#profile} score among ${this.#among} ${kind}s`;
  }
}
