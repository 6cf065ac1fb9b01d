import type { Capability, Card } from "../../protocol/card.js";
import type { RoutingOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";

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
