import type { Capability, Card } from "../../protocol/card.js";
import { Catalog } from "../../protocol/catalog.js";
import { ReachError } from "../../protocol/errors.js";
import type { Change, Kind } from "../../protocol/index-entries.js";
import { violationOf } from "../../protocol/json-schema.js";
import { serviceOf } from "../../protocol/names.js";
import { fits } from "../../protocol/pattern.js";
import type { Payload } from "../../protocol/payload.js";
import { isOperator } from "../../protocol/policy.js";
import type { Settings } from "../../protocol/settings.js";
import { Roster } from "./roster.js";

/** Kinds that no routing decision depends on. Agents count through the roster. */
const QUIET_KINDS = new Set<Kind>(["agent", "archive", "known", "timeout"]);

export interface Timeout {
  ms: number;
  layer: "capability" | "learned" | "global";
}

/** An agent as operators see it. */
export interface AgentListing extends Omit<Card, "status"> {
  /** `offline`: it left or fell silent, and its card is archived. */
  status: Card["status"] | "offline";
  /** Set if an operator drained it. */
  drained?: true;
  /** ISO 8601, for an agent that is offline. */
  last_seen?: string;
}

/** What one sidecar knows of the mesh. It does no I/O: the Directory feeds it. */
export class MeshView {
  readonly catalog = new Catalog();
  readonly roster = new Roster(this.catalog.all("agent"), (before, after) => this.#cardChanged(before, after));
  readonly settings: Settings;
  /** Tags seen on any card, which the index lacks while the registry is down. */
  readonly #seenTags = new Set<string>();
  readonly #listeners = new Set<() => void>();
  #revision = 0;
  #notifying = false;
  /** Offered tag to cards. Built when first needed, since many sidecars never call. */
  #byTag: Map<string, Set<Card>> | undefined;
  #poolSizes: Map<string, number> | undefined;

  constructor(settings: Settings) {
    this.settings = settings;
  }

  /** Rises on any change of cards, dictionary, policy, operator controls or saved workflows. */
  get revision(): number {
    return this.#revision;
  }

  apply(change: Change): void {
    this.catalog.apply(change);
    if (change.kind === "agent") this.roster.refresh(change.name);
    if (!QUIET_KINDS.has(change.kind)) this.#changed();
  }

  /** Calls `listener` after each burst of changes, until the returned function is called. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  cards(): Card[] {
    return [...this.roster.live.values()];
  }

  card(agentId: string): Card | undefined {
    return this.roster.live.get(agentId);
  }

  /** The last cards of agents that are gone, as far as the index has them. */
  departed(): Card[] {
    const archived = Array.from(this.catalog.all("archive").values(), ({ card }) => card);
    return [...archived, ...this.catalog.all("agent").values()].filter((card) => !this.card(card.agent_id));
  }

  /** Live agents with the weight and status that are in force, and with `all`, then the archived ones. */
  agents(all = false): AgentListing[] {
    const byId = (a: AgentListing, b: AgentListing) => a.agent_id.localeCompare(b.agent_id);
    const live = this.cards().map((card): AgentListing => {
      const listing = { ...card, weight: this.catalog.weightOf(card) };
      if (!this.catalog.isDrained(card.agent_id)) return listing;
      return { ...listing, status: card.status === "down" ? "down" : "draining", drained: true };
    });
    if (!all) return live.sort(byId);
    const archived = [...this.catalog.all("archive").values()]
      .filter(({ card }) => !this.card(card.agent_id))
      .map(({ card, last_seen }): AgentListing => ({ ...card, status: "offline", last_seen }));
    return [...live.sort(byId), ...archived.sort(byId)];
  }

  /** Whether an offered tag answers to an exact or partial tag, under any of its names. */
  matches(pattern: string, offered: string): boolean {
    if (!pattern.includes("*")) return this.catalog.canonical(pattern) === this.catalog.canonical(offered);
    return this.catalog.namesOf(offered).some((name) => fits(pattern, name));
  }

  /** The live cards that offer an exact or partial tag. */
  offering(pattern: string): Set<Card> {
    if (!this.#byTag) {
      this.#byTag = new Map();
      for (const card of this.roster.live.values()) this.#index(card);
    }
    const byTag = this.#byTag;
    const tags = pattern.includes("*")
      ? [...byTag.keys()].filter((tag) => this.matches(pattern, tag))
      : this.catalog.namesOf(pattern);
    return new Set(tags.flatMap((tag) => [...(byTag.get(tag) ?? [])]));
  }

  /** Every tag that the dictionary defines or that an agent ever offered. */
  knownTags(): Set<string> {
    return new Set([...this.catalog.knownTags(), ...this.#seenTags]);
  }

  isKnown(pattern: string): boolean {
    if (this.catalog.definitionOf(pattern)) return true;
    if (pattern.includes("*")) return [...this.knownTags()].some((tag) => this.matches(pattern, tag));
    return !this.catalog.strict && (this.#seenTags.has(pattern) || this.catalog.all("known").has(pattern));
  }

  /** Why an agent takes no work, if it does not. `despiteDrill` overlooks its own drain, but not its service's. */
  idleReason(card: Card, despiteDrill = false): string | undefined {
    if (card.status === "down") return "its agent is down";
    if (card.status === "draining") return "it is draining";
    const drained = despiteDrill
      ? this.catalog.get("drain", serviceOf(card.agent_id))
      : this.catalog.isDrained(card.agent_id);
    if (drained) return "an operator drained it";
    return this.catalog.weightOf(card) === 0 ? "its weight is 0" : undefined;
  }

  takesWork(card: Card): boolean {
    return this.idleReason(card) === undefined;
  }

  /** What can get work now, in the order of the agents' ids. An offer that a rule bars says nothing to anyone. */
  openOffers(): { card: Card; offer: Capability }[] {
    return this.cards()
      .filter((card) => this.takesWork(card))
      .sort((a, b) => (a.agent_id < b.agent_id ? -1 : 1))
      .flatMap((card) => card.capabilities.map((offer) => ({ card, offer })))
      .filter(({ card, offer }) => !this.catalog.offerBarredBy(card.agent_id, offer.name));
  }

  /** How many members of a pool take work. */
  poolSize(pool: string): number {
    if (!this.#poolSizes) {
      this.#poolSizes = new Map();
      for (const card of this.roster.live.values()) {
        if (this.takesWork(card)) this.#poolSizes.set(card.pool, (this.#poolSizes.get(card.pool) ?? 0) + 1);
      }
    }
    return this.#poolSizes.get(pool) ?? 0;
  }

  isOperator(caller: string): boolean {
    return isOperator(caller);
  }

  timeoutFor(pool: string, capability: Capability): Timeout {
    const own = capability.timeout_ms;
    if (typeof own === "number") return { ms: own, layer: "capability" };
    const timeouts = this.catalog.all("timeout");
    const learned = timeouts.size > 0 ? timeouts.get(`${pool}.${capability.name}`) : undefined;
    const applies = learned && (learned.ms > this.settings.timeout || (own === "auto" && learned.may_lower));
    return applies ? { ms: learned.ms, layer: "learned" } : { ms: this.settings.timeout, layer: "global" };
  }

  /** Throws INVALID_INPUT unless the input fits both the agent's own schema and the dictionary's. */
  checkInput(capability: Capability, input: Payload): void {
    const violation = this.#violation(capability, "input_schema", input);
    if (!violation) return;
    const detail = `The input does not fit the schema of "${capability.name}": ${violation}. Correct the input.`;
    throw new ReachError("INVALID_INPUT", detail);
  }

  /** Throws AGENT_ERROR unless the result fits both the agent's own schema and the dictionary's. */
  checkOutput(capability: Capability, result: Payload): void {
    const violation = this.#violation(capability, "output_schema", result);
    if (!violation) return;
    const detail = `The agent ran, but its result does not fit the output schema of "${capability.name}": ${violation}. Correct the agent or the schema.`;
    throw new ReachError("AGENT_ERROR", detail, { retryable: false });
  }

  #violation(capability: Capability, which: "input_schema" | "output_schema", payload: Payload): string | undefined {
    const own = capability[which];
    const shared = this.catalog.definitionOf(capability.name)?.[which];
    return (shared && violationOf(shared, payload)) ?? (own && violationOf(own, payload));
  }

  #index(card: Card): void {
    for (const { name } of card.capabilities) this.#byTag?.set(name, (this.#byTag.get(name) ?? new Set()).add(card));
  }

  #cardChanged(before: Card | undefined, after: Card | undefined): void {
    if (before) for (const { name } of before.capabilities) this.#byTag?.get(name)?.delete(before);
    if (after) {
      this.#index(after);
      for (const { name } of after.capabilities) this.#seenTags.add(name);
    }
    this.#changed();
  }

  #changed(): void {
    this.#revision++;
    this.#poolSizes = undefined;
    if (this.#notifying) return;
    this.#notifying = true;
    queueMicrotask(() => {
      this.#notifying = false;
      for (const listener of this.#listeners) listener();
    });
  }
}
