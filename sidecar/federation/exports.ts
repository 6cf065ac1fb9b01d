import type { CrossingWork } from "../../protocol/bridge.js";
import type { Capability } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { canonicalJson, stringifyJson } from "../../protocol/json.js";
import { digest, isPeer } from "../../protocol/names.js";
import { DEFAULT_TENANT, type WorkOptions } from "../../protocol/options.js";
import { fitsAny } from "../../protocol/pattern.js";
import { readTrace } from "../../protocol/trace.js";
import { entryOf } from "../maps.js";
import type { Origin } from "../requests.js";
import type { Directory } from "../routing/directory.js";

interface Offers {
  edition: string;
  offers: Capability[];
}

/** What one peer may see and ask for. */
export class Exports {
  readonly #directory: Directory;
  /** The peer's id in this mesh. */
  readonly #peer: string;
  #list: string[] = [];
  #cached: (Offers & { revision: number }) | undefined;

  constructor(directory: Directory, peer: string) {
    this.#directory = directory;
    this.#peer = peer;
  }

  set list(list: string[]) {
    this.#list = list;
    this.#cached = undefined;
  }

  /** The exported capabilities that this mesh's own agents offer now, with nothing about those agents. */
  get current(): Offers {
    const { revision } = this.#directory;
    // Without a registry, only the tags in use are kept known.
    for (const tag of this.#list) this.#directory.use(tag);
    if (this.#cached?.revision !== revision) {
      const offers = this.#collect();
      this.#cached = { revision, offers, edition: digest(stringifyJson(offers)) };
    }
    return this.#cached;
  }

  /** The peer can reach only the ids that derive from its own. */
  idFor(theirs: string): string {
    return digest("peer", this.#peer, theirs);
  }

  /** Throws FORBIDDEN unless all that the work names is exported. The access policy has its say afterwards. */
  admit(work: CrossingWork): { options: WorkOptions; origin: Origin } {
    const { capability, requires, attributes, session, priority, timeout, path, root } = work;
    const hidden = [capability, ...requires].find((tag) => !this.#covers(tag));
    if (hidden !== undefined) {
      this.#directory.deny(this.#peer, hidden, DEFAULT_TENANT);
      throw new ReachError("FORBIDDEN", `"${hidden}" is not exported to your mesh. Ask this mesh's operator for it.`);
    }
    return {
      options: {
        requires: requires.length > 0 ? requires : undefined,
        attributes,
        session: session && this.idFor(session),
        priority,
        timeout,
        // The sender decides on retries. If both sides did, they would multiply.
        retries: 0,
      },
      origin: { trace: readTrace(work.traceparent), crossing: { message_id: this.idFor(work.id), path, root } },
    };
  }

  /** A partial tag or an intent could lead anywhere, and so could an alias that only happens to fit a pattern. */
  #covers(tag: string): boolean {
    const { catalog } = this.#directory;
    if (tag.includes("*") || catalog.get("intent", tag)) return false;
    return this.#list.includes(tag) || (catalog.canonical(tag) === tag && fitsAny(this.#list, tag));
  }

  #collect(): Capability[] {
    const directory = this.#directory;
    const { catalog } = directory;
    const byName = new Map<string, Capability[]>();
    for (const { card, offer } of directory.openOffers()) {
      if (isPeer(card.agent_id)) continue;
      const timed = { ...offer, timeout_ms: directory.timeoutFor(card.pool, offer).ms };
      for (const name of catalog.namesOf(offer.name))
        if (this.#covers(name)) entryOf(byName, name, () => []).push(timed);
    }
    return [...byName.keys()].sort().flatMap((name) => this.#merge(name, byName.get(name) ?? []));
  }

  /** One entry for each set of constraints. The rest must hold whichever agent answers. */
  #merge(name: string, offers: Capability[]): Capability[] {
    const defined = this.#directory.catalog.definitionOf(name);
    const agreed = (key: "input_schema" | "output_schema") => {
      const distinct = new Set(offers.map((offer) => canonicalJson(stringifyJson(offer[key] ?? null))));
      return (distinct.size === 1 ? offers[0]?.[key] : undefined) ?? defined?.[key];
    };
    const shared = {
      name,
      description: defined?.description ?? offers.map(({ description }) => description).sort()[0],
      idempotent: offers.every(({ idempotent }) => idempotent),
      preemptible: false,
      timeout_ms: Math.max(...offers.map(({ timeout_ms }) => Number(timeout_ms))),
      input_schema: agreed("input_schema"),
      output_schema: agreed("output_schema"),
    };
    const sets = new Map(offers.map(({ constraints }) => [JSON.stringify(constraints), constraints]));
    const keys = sets.has("[]") ? ["[]"] : [...sets.keys()].sort();
    return keys.map((key) => ({ ...shared, constraints: sets.get(key) ?? [] }));
  }
}

/** A refusal by the router lists this mesh's agents and tags, which are no business of a peer's. */
export function discreet(thrown: unknown): ReachError {
  const error = ReachError.from(thrown);
  if (error.code !== "NO_CANDIDATE") return error;
  const detail = "No agent can take the request now. Check its constraints, or ask that mesh's operator.";
  return new ReachError("NO_CANDIDATE", detail, { notStarted: error.notStarted });
}
