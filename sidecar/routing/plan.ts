// The hard filter. Its answer depends on few things: which constraints hold, and which offers the caller may use.
// So each distinct answer is worked out once and kept until the mesh changes.
import { LRUCache } from "lru-cache";
import type { Capability, Card } from "../../protocol/card.js";
import { type Constraint, compileConstraint } from "../../protocol/constraint.js";
import { Facts } from "../../protocol/facts.js";
import { stringifyJson } from "../../protocol/json.js";
import { covers, isPeer } from "../../protocol/names.js";
import { type Candidate, type Field, type Rank, toField } from "./field.js";
import type { Health } from "./health.js";
import type { MeshView } from "./mesh-view.js";
import type { RouteRequest } from "./route.js";

/** An agent that lacks a preferred tag must be this much better in other ways to be chosen. */
const PREFERENCE = 4;
/** Past this many distinct constraints, it is cheaper to recognise the values than to test them. */
const FEW_CONSTRAINTS = 8;
const LONGEST_KEY = 512;

export interface Exclusion {
  /** `unavailable` may pass with time. The others are about the request. */
  cause: "tags" | "constraint" | "policy" | "unavailable";
  why: string;
}

/** A partial tag is the closer, the more of the offer's dotted parts it spells out. */
function closeness(pattern: string, offered: string): number {
  if (!pattern.includes("*")) return 1;
  const spelled = pattern.split(".").filter((part) => !part.includes("*")).length;
  return 0.5 + 0.5 * Math.min(1, spelled / offered.split(".").length);
}

/** A constraint that cannot be read excludes only its own agent. */
function readConstraint(text: string): Constraint {
  try {
    return compileConstraint(text);
  } catch {
    return { names: [], holds: () => false };
  }
}

export class Plan {
  /** Every tag that an agent must match. Work goes to the offer that matches the first. */
  readonly tags: string[];
  /** The cards that match the first tag. */
  readonly cards: Card[];
  notedAt = Number.NEGATIVE_INFINITY;
  readonly #view: MeshView;
  readonly #health: Health;
  readonly #prefers: string[];
  readonly #pin: { target: string; strict: boolean } | undefined;
  readonly #constraints = new Map<string, Constraint>();
  readonly #names: string[];
  readonly #hasPeers: boolean;
  /** The names under which the first tag is offered. */
  readonly offered: string[];
  readonly #fields = new LRUCache<string, Field>({ maxSize: 200_000, sizeCalculation: ({ byId }) => byId.size + 10 });
  #onlyField: Field | undefined;
  #lastAccess = { caller: "", tenant: "", key: "" };

  constructor(view: MeshView, health: Health, { capability, options }: RouteRequest) {
    const { catalog } = view;
    this.#view = view;
    this.#health = health;
    this.tags = [...new Set([capability, ...(options.requires ?? [])].flatMap((name) => catalog.expand(name)))];
    this.#prefers = (options.prefers ?? []).flatMap((name) => catalog.expand(name));
    const [first = capability] = this.tags;
    const names = [capability, ...catalog.namesOf(first)];
    this.#pin = options.target ? undefined : names.map((name) => catalog.get("pin", name)).find(Boolean);
    this.cards = [...view.offering(first)];
    this.#hasPeers = this.cards.some(({ agent_id }) => isPeer(agent_id));
    const offered = new Set<string>();
    for (const card of this.cards) {
      for (const { name, constraints } of card.capabilities) {
        if (view.matches(first, name)) offered.add(name);
        else if (!this.tags.some((tag) => view.matches(tag, name))) continue;
        for (const text of constraints) this.#constraints.set(text, readConstraint(text));
      }
    }
    this.offered = [...offered];
    this.#names = [...new Set([...this.#constraints.values()].flatMap(({ names }) => names))];
  }

  fieldFor(request: RouteRequest): Field {
    if (this.#onlyField) return this.#onlyField;
    const facts = new Facts(request.input, request.options.attributes);
    const side = this.#hasPeers ? (isPeer(request.caller) ? "p" : "l") : "";
    const key = side + this.#accessKey(request) + this.#factsKey(facts);
    let field = this.#fields.get(key);
    if (!field) {
      const judge = this.judge(request, facts);
      field = toField(this.cards.map(judge).filter((verdict) => "card" in verdict));
      this.#fields.set(key, field);
      if (key === "") this.#onlyField = field;
    }
    return field;
  }

  /** Returns the filter for one request: it makes a card a candidate, or says why not. */
  judge(request: RouteRequest, facts = new Facts(request.input, request.options.attributes), despiteDrill = false) {
    const verdicts = new Map<string, boolean>();
    const fails = (text: string): boolean => {
      if (!verdicts.has(text)) verdicts.set(text, this.#constraints.get(text)?.holds(facts) ?? false);
      return !verdicts.get(text);
    };
    const objection = (card: Card, offer: Capability, isCalled: boolean): Exclusion | undefined => {
      const { catalog } = this.#view;
      const rule = catalog.offerBarredBy(card.agent_id, offer.name);
      if (rule === "policy") return { cause: "tags", why: `the access policy does not let it offer "${offer.name}"` };
      if (rule === "strict") return { cause: "tags", why: `the strict dictionary does not define "${offer.name}"` };
      if (isPeer(card.agent_id) && isPeer(request.caller)) {
        return { cause: "policy", why: "work from another mesh is not passed on to a third" };
      }
      if (isCalled && !catalog.mayCall(request.caller, offer.name, request.tenant)) {
        return { cause: "policy", why: `the access policy does not let ${request.caller} call "${offer.name}"` };
      }
      const failed = offer.constraints.find(fails);
      return failed === undefined ? undefined : this.#failure(failed, facts);
    };
    return (card: Card): Candidate | Exclusion => {
      let capability: Capability | undefined;
      let match = 1;
      for (const tag of this.tags) {
        const offers = card.capabilities.filter(({ name }) => this.#view.matches(tag, name));
        offers.sort((a, b) => closeness(tag, b.name) - closeness(tag, a.name));
        const objections = offers.map((offer) => objection(card, offer, !capability));
        const offer = offers[objections.indexOf(undefined)];
        if (!offer) return objections[0] ?? { cause: "tags", why: `it does not offer "${tag}"` };
        capability ??= offer;
        match *= closeness(tag, offer.name);
      }
      return capability
        ? this.#admit(card, capability, match, despiteDrill)
        : { cause: "tags", why: "no tag was asked for" };
    };
  }

  /** An agent that a drill has drained, and that would otherwise be a candidate. */
  drilled(request: RouteRequest): Candidate | undefined {
    const drill = [...this.#view.catalog.all("drain").values()].find(({ until }) => until !== undefined);
    const card = drill && this.#view.card(drill.target);
    const verdict = card && this.judge(request, undefined, true)(card);
    return verdict && "card" in verdict ? verdict : undefined;
  }

  /** Whether an agent that is away could take the request if it came back. */
  wouldFit(card: Card, request: RouteRequest): boolean {
    const facts = new Facts(request.input, request.options.attributes);
    const fits = (tag: string, { name, constraints }: Capability) =>
      this.#view.matches(tag, name) && constraints.every((text) => readConstraint(text).holds(facts));
    return this.tags.every((tag) => card.capabilities.some((offer) => fits(tag, offer)));
  }

  #admit(card: Card, capability: Capability, closeness: number, despiteDrill: boolean): Candidate | Exclusion {
    const view = this.#view;
    const pin = this.#pin;
    const isPinned = pin && covers(pin.target, card.agent_id);
    if (pin?.strict && !isPinned) return { cause: "unavailable", why: `the capability is pinned to ${pin.target}` };
    const why = view.idleReason(card, despiteDrill);
    if (why) return { cause: "unavailable", why };
    let rank: Rank = isPeer(card.agent_id) ? "peer" : card.tier;
    if (isPinned) rank = "pinned";
    const lacking = this.#prefers.filter((tag) => !card.capabilities.some(({ name }) => view.matches(tag, name)));
    const vitals = this.#health.of(card);
    return {
      card,
      capability,
      capacity: card.capacity,
      rank,
      match: closeness / PREFERENCE ** lacking.length,
      weight: view.catalog.weightOf(card),
      vitals,
      latency: this.#health.latencyOf(vitals, capability.name),
    };
  }

  #failure(text: string, facts: Facts): Exclusion {
    const constraint = this.#constraints.get(text);
    return {
      cause: "constraint",
      get why() {
        const values = (constraint?.names ?? []).map((name) => {
          const value = facts.get(name);
          return `${name} is ${value === undefined ? "missing" : stringifyJson(value).slice(0, 60)}`;
        });
        return `it needs ${text}${values.length > 0 ? `, but ${values.join(" and ")}` : ""}`;
      },
    };
  }

  #accessKey({ caller, tenant }: RouteRequest): string {
    const { catalog } = this.#view;
    if (!catalog.policy) return "";
    if (caller !== this.#lastAccess.caller || tenant !== this.#lastAccess.tenant) {
      const key = this.offered.map((name) => (catalog.mayCall(caller, name, tenant) ? "y" : "n")).join("");
      this.#lastAccess = { caller, tenant, key };
    }
    return this.#lastAccess.key;
  }

  #factsKey(facts: Facts): string {
    if (this.#constraints.size > FEW_CONSTRAINTS) {
      const values = stringifyJson(this.#names.map((name) => [facts.typed(name), facts.attribute(name)]));
      if (values.length <= LONGEST_KEY) return values;
    }
    let key = "";
    for (const constraint of this.#constraints.values()) key += constraint.holds(facts) ? "1" : "0";
    return key;
  }
}
