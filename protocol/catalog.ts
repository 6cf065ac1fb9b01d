import type { Card } from "./card.js";
import { ALL_KINDS, type Change, type Kind, type ValueOf } from "./index-entries.js";
import { canonicalJson, stringifyJson } from "./json.js";
import { serviceOf } from "./names.js";
import { mayCall, mayOffer, type Policy } from "./policy.js";

const MAX_VERDICTS = 20_000;

/** The content of the index, and the rules that follow from it. The registry and every sidecar hold one. */
export class Catalog {
  readonly #entries = Object.fromEntries(ALL_KINDS.map((kind) => [kind, new Map()])) as Record<
    Kind,
    Map<string, unknown>
  >;
  #aliases: Map<string, string> | undefined;
  #versions: Map<string, number[]> | undefined;
  #policy: Policy | undefined;
  /** The policy is asked on every call, and may have a thousand rules. */
  readonly #verdicts = new Map<string, boolean>();

  apply(change: Change): void {
    if (change.value) this.#entries[change.kind].set(change.name, change.value);
    else this.#entries[change.kind].delete(change.name);
    if (change.kind === "capability") this.#aliases = undefined;
    if (change.kind === "workflow") this.#versions = undefined;
    if (change.kind === "policy") this.#policy = change.value;
    if (change.kind === "policy" || change.kind === "capability") this.#verdicts.clear();
  }

  /** Every entry of one kind, by name. */
  all<K extends Kind>(kind: K): ReadonlyMap<string, ValueOf<K>> {
    return this.#entries[kind] as Map<string, ValueOf<K>>;
  }

  get<K extends Kind>(kind: K, name: string): ValueOf<K> | undefined {
    return this.all(kind).get(name);
  }

  /** Whether a change would change anything. Each write goes to every sidecar, so no other is made. */
  differs({ kind, name, value }: Change): boolean {
    const stored = this.get(kind, name);
    if (!stored || !value) return stored !== value;
    const [before, after] = [stringifyJson(stored), stringifyJson(value)];
    return before !== after && canonicalJson(before) !== canonicalJson(after);
  }

  get policy(): Policy | undefined {
    return this.#policy;
  }

  get strict(): boolean {
    return this.get("dictionary", "mode")?.strict ?? false;
  }

  /** The tag that an alias stands for. Any other tag stands for itself. */
  canonical(tag: string): string {
    this.#aliases ??= new Map(
      [...this.all("capability").values()].flatMap(({ name, aliases }) => aliases.map((alias) => [alias, name])),
    );
    return this.#aliases.get(tag) ?? tag;
  }

  /** The exact or partial tags that a request's name stands for. Work goes to the offer that matches the first. */
  expand(name: string): string[] {
    return (this.get("intent", name)?.tags ?? [name]).map((tag) => this.canonical(tag));
  }

  definitionOf(tag: string): ValueOf<"capability"> | undefined {
    return this.get("capability", this.canonical(tag));
  }

  /** A tag and all of its aliases. */
  namesOf(tag: string): string[] {
    const definition = this.definitionOf(tag);
    return definition ? [definition.name, ...definition.aliases] : [tag];
  }

  mayCall(caller: string, tag: string, tenant: string): boolean {
    const policy = this.#policy;
    return (
      !policy || this.#judge(`${caller}\n${tag}\n${tenant}`, () => mayCall(policy, caller, this.namesOf(tag), tenant))
    );
  }

  mayOffer(agentId: string, tag: string): boolean {
    const policy = this.#policy;
    return !policy || this.#judge(`\n${agentId}\n${tag}`, () => mayOffer(policy, agentId, this.namesOf(tag)));
  }

  /** The rule that forbids this agent to offer this tag, if any does. */
  offerBarredBy(agentId: string, tag: string): "policy" | "strict" | undefined {
    if (!this.mayOffer(agentId, tag)) return "policy";
    return this.strict && !this.definitionOf(tag) ? "strict" : undefined;
  }

  /** The operator's weight for the card's version, else the card's own. */
  weightOf(card: Card): number {
    const overrides = this.all("weight");
    if (overrides.size === 0) return card.weight;
    return overrides.get(`${serviceOf(card.agent_id)}:${card.version}`)?.weight ?? card.weight;
  }

  isDrained(agentId: string): boolean {
    const drains = this.all("drain");
    return drains.size > 0 && (drains.has(agentId) || drains.has(serviceOf(agentId)));
  }

  /** Every tag that the dictionary defines or that an agent ever offered. */
  knownTags(): Set<string> {
    return new Set([...this.all("capability").keys(), ...this.all("known").keys()]);
  }

  /** Each saved workflow's versions, oldest first. Entries are named `<workflow>@<version>`. */
  get workflowVersions(): ReadonlyMap<string, readonly number[]> {
    if (!this.#versions) {
      this.#versions = new Map();
      for (const key of this.all("workflow").keys()) {
        const [, name, version] = /^(.+)@(\d+)$/.exec(key) ?? [];
        if (name) this.#versions.set(name, [...(this.#versions.get(name) ?? []), Number(version)]);
      }
      for (const versions of this.#versions.values()) versions.sort((a, b) => a - b);
    }
    return this.#versions;
  }

  #judge(question: string, decide: () => boolean): boolean {
    let verdict = this.#verdicts.get(question);
    if (verdict === undefined) {
      if (this.#verdicts.size >= MAX_VERDICTS) this.#verdicts.clear();
      verdict = decide();
      this.#verdicts.set(question, verdict);
    }
    return verdict;
  }
}
