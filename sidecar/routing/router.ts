import type { Card } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { Facts } from "../../protocol/facts.js";
import type { Directory } from "./directory.js";
import { type Explanation, reportAll, reportScores } from "./explain.js";
import type { Candidate, Field } from "./field.js";
import { Health, type Outcome } from "./health.js";
import type { MeshView } from "./mesh-view.js";
import { Picker } from "./picker.js";
import { Plan } from "./plan.js";
import { profileOf } from "./profiles.js";
import { forbiddenTag, mayWait, noCandidate } from "./refusal.js";
import { type Backlog, Choice, type Route, type RouteRequest } from "./route.js";
import { Sampler } from "./sampler.js";
import { Sessions } from "./sessions.js";

export type { Route, RouteRequest };

const MAX_PLANS = 1000;
const NOTE_USE_EVERY = 1000;

/** What the router needs of a Directory. */
export type RouterHost = MeshView & Pick<Directory, "use" | "find" | "record" | "permits" | "registry" | "sessions">;

/** The clock and the dice, which a simulation replaces. */
export interface RouterOptions {
  now?: () => number;
  random?: () => number;
}

const sessionOf = ({ tenant, options: { session, target } }: RouteRequest): string | undefined =>
  session === undefined || target !== undefined ? undefined : JSON.stringify([tenant, session]);

/** Decides where work goes: hard filter, then version, then score. */
export class Router {
  /** Asks an agent whether it is there. The sidecar sets this. */
  probe: (card: Card) => Promise<boolean> = async () => true;
  readonly #directory: RouterHost;
  readonly #now: () => number;
  readonly #health: Health;
  readonly #picker: Picker;
  readonly #sampler: Sampler;
  readonly #sessions: Sessions;
  readonly #plans = new Map<string, Plan>();
  #revision = -1;

  constructor(directory: RouterHost, { now = () => performance.now(), random = Math.random }: RouterOptions = {}) {
    this.#directory = directory;
    this.#now = now;
    this.#health = new Health(directory, (card) => this.probe(card));
    this.#picker = new Picker(random);
    this.#sessions = new Sessions(directory, directory.sessions, now);
    this.#sampler = new Sampler(random);
  }

  /** Undefined means: `discover`, and ask again. Throws INVALID_INPUT for a bad profile or contradictory attributes. */
  forCall(request: RouteRequest): Route | undefined {
    return this.#sample(request, this.#choose(request, undefined, true)) ?? this.#lastResort(request);
  }

  /** The card stands for its pool, unless the route is pinned. */
  forTask(request: RouteRequest, backlog: Backlog): Route | undefined {
    return this.#sample(request, this.#choose(request, backlog, true));
  }

  /** Every agent that fits, backups included, for a broadcast. */
  all(request: RouteRequest): Route[] {
    const { target } = request.options;
    return [...this.#fieldFor(request).byId.values()]
      .filter(({ card }) => (target === undefined || card.agent_id === target) && !request.exclude?.(card))
      .map(({ card, capability }) => ({ card, capability, reason: "broadcast", pinned: true }));
  }

  /** Asks the mesh for agents that this sidecar has not heard of, and where a session lives. Call it before giving up. */
  async discover(request: RouteRequest, { bindSession = true } = {}): Promise<void> {
    const isFound = () => this.#choose(request, undefined, false) !== undefined;
    if (!isFound()) await this.#find(request, isFound);
    const session = sessionOf(request);
    if (session === undefined) return;
    const field = () => this.#fieldFor(request);
    await this.#sessions.settle({ session, field, find: (until) => this.#find(request, until), bind: bindSession });
  }

  /** Before a broadcast, which must reach even the agents that only a roll call would show. */
  async discoverAll(request: RouteRequest): Promise<void> {
    if (this.#directory.registry.isUp) return this.discover(request, { bindSession: false });
    await this.#find(request, () => false);
  }

  /** Why there is no route: FORBIDDEN, or NO_CANDIDATE with the near misses. */
  refusal(request: RouteRequest): ReachError {
    const { caller, tenant } = request;
    const plan = this.#planFor(request);
    const tag = forbiddenTag(this.#directory, plan, request);
    if (tag === undefined || this.#directory.permits(caller, tag, tenant)) {
      return noCandidate(this.#directory, plan, request);
    }
    return new ReachError(
      "FORBIDDEN",
      `The access policy does not let ${caller} call "${tag}" under the tenant "${tenant}". Ask an operator to allow it with \`agent-reach policy apply\`.`,
    );
  }

  /** Whether a task should wait: its capability is known, but no agent that fits is online and taking work. */
  mayWait(request: RouteRequest): boolean {
    return mayWait(this.#directory, this.#planFor(request), request);
  }

  /** What a call would meet now. It changes nothing. */
  explain(request: RouteRequest): Explanation {
    const route = this.#choose(request, undefined, false);
    const plan = this.#planFor(request);
    const isForbidden = !route && forbiddenTag(this.#directory, plan, request) !== undefined;
    const whyNot = () =>
      isForbidden ? "The access policy forbids it." : noCandidate(this.#directory, plan, request).message;
    return {
      capability: request.capability,
      tags: plan.tags,
      profile: this.#picker.profile.name,
      chosen: route?.card.agent_id ?? null,
      reason: route?.reason ?? whyNot(),
      candidates: reportAll(plan, plan.fieldFor(request), request, this.#picker, route),
    };
  }

  set onEject(listener: (card: Card) => void) {
    this.#health.onEject = listener;
  }

  sent(card: Card): void {
    this.#health.of(card).inFlight++;
  }

  /** Once for each `sent`. `ms` leaves out the wait for a slot. `load` is what the reply said was running and waiting there. */
  settled(card: Card, outcome: Outcome, ms: number, load?: number, capability?: string): void {
    const now = this.#now();
    const vitals = this.#health.of(card);
    if (vitals.inFlight > 0) vitals.inFlight--;
    const reported = outcome === "refused" ? Math.max(load ?? 0, card.capacity) : load;
    if (reported !== undefined) vitals.observeLoad(reported, now);
    this.#observe(card, outcome, ms, now, capability);
  }

  observeTask(card: Card, ok: boolean, ms: number, capability?: string): void {
    this.#observe(card, ok ? "ok" : "failed", ms, this.#now(), capability);
  }

  /** Takes figures that did not come from this sidecar's own work. */
  learn({ card, capability }: Route, seen: { load?: number; latency?: number; success?: number }): void {
    const now = this.#now();
    const vitals = this.#health.of(card);
    if (seen.load !== undefined) vitals.observeLoad(seen.load, now);
    if (seen.success !== undefined) vitals.adoptSuccessRate(seen.success, now);
    if (seen.latency !== undefined) this.#health.latencyOf(vitals, capability.name).adopt(seen.latency, now);
  }

  /** The agent is silent. Others are preferred until it answers a probe. */
  suspect(card: Card): void {
    this.#health.suspect(card);
  }

  /** Undefined for an agent in good standing. For any other it probes, and says whether to deliver. */
  vet(card: Card): Promise<boolean> | undefined {
    return this.#health.of(card).standing === "healthy" ? undefined : this.#health.check(card);
  }

  close(): void {
    this.#health.close();
  }

  async #find(request: RouteRequest, isFound: () => boolean): Promise<void> {
    const plan = this.#planFor(request);
    const [tag = request.capability] = plan.tags;
    // No agent that could turn up would change a refusal of this very tag.
    if (tag.includes("*") || !forbiddenTag(this.#directory, plan, request)) await this.#directory.find(tag, isFound);
  }

  #observe(card: Card, outcome: Outcome, ms: number, now: number, capability = card.capabilities[0]?.name): void {
    const vitals = this.#health.of(card);
    this.#health.observe(card, vitals, outcome, now);
    if (capability === undefined || (outcome !== "ok" && outcome !== "failed")) return;
    const latency = this.#health.latencyOf(vitals, capability);
    // A fast failure earns no credit, but a slow one counts against the agent.
    if (outcome === "ok" || ms > latency.estimate(now)) latency.observe(ms, now);
  }

  #planFor(request: RouteRequest): Plan {
    if (this.#revision !== this.#directory.revision || this.#plans.size > MAX_PLANS) {
      this.#revision = this.#directory.revision;
      this.#plans.clear();
    }
    const { requires, prefers, target } = request.options;
    let key = request.capability;
    // No tag holds a control character.
    if (requires || prefers || target) key += `\n${requires?.join("\t")}\n${prefers?.join("\t")}\n${Boolean(target)}`;
    let plan = this.#plans.get(key);
    if (!plan) {
      plan = new Plan(this.#directory, this.#health, request);
      this.#plans.set(key, plan);
    }
    return plan;
  }

  #fieldFor(request: RouteRequest, now = this.#now()): Field {
    const { attributes } = request.options;
    if (attributes) new Facts(request.input, attributes).checkAttributes();
    const plan = this.#planFor(request);
    if (now - plan.notedAt > NOTE_USE_EVERY) {
      plan.notedAt = now;
      this.#directory.use(plan.tags[0] ?? request.capability);
    }
    return plan.fieldFor(request);
  }

  #choose(request: RouteRequest, backlog: Backlog | undefined, isReal: boolean): Choice | undefined {
    const picker = this.#picker;
    const { target, profile } = request.options;
    picker.now = this.#now();
    picker.profile = profileOf(profile);
    picker.exclude = request.exclude;
    picker.queued = backlog && (({ pool }) => backlog(pool) / Math.max(1, this.#directory.poolSize(pool)));
    const field = this.#fieldFor(request, picker.now);
    if (target !== undefined) {
      const candidate = field.byId.get(target);
      return candidate && !request.exclude?.(candidate.card) ? new Choice(candidate, "target", 1, "") : undefined;
    }
    const session = sessionOf(request);
    if (isReal && session && !this.#sessions.isSettled(session, field, Boolean(request.exclude))) return undefined;
    // An agent in doubt is still better than none.
    return this.#chooseIn(field, session, false) ?? this.#chooseIn(field, session, true);
  }

  /** A drill must fail no real call, so one that no other agent can take still goes to the agent that it drained. */
  #lastResort(request: RouteRequest): Choice | undefined {
    const { exclude, options } = request;
    const fits = ({ card }: Candidate) => (options.target ?? card.agent_id) === card.agent_id && !exclude?.(card);
    const drilled = this.#planFor(request).drilled(request);
    if (!drilled || !fits(drilled) || [...this.#fieldFor(request).byId.values()].some(fits)) return undefined;
    return new Choice(drilled, options.target ? "target" : "score", 1, "");
  }

  #chooseIn(field: Field, session: string | undefined, desperate: boolean): Choice | undefined {
    const picker = this.#picker;
    picker.desperate = desperate;
    for (const tier of field.tiers) {
      const candidate =
        session === undefined
          ? picker.pick(tier)
          : this.#sessions.pick(session, field, tier, (each) => picker.isUsable(each));
      if (candidate)
        return new Choice(candidate, session ? "session" : "score", tier.members.length, picker.profile.name);
    }
    return undefined;
  }

  #sample(request: RouteRequest, choice: Choice | undefined): Choice | undefined {
    const picker = this.#picker;
    const weight = choice ? this.#sampler.weigh(picker.now) : 0;
    if (!choice || weight === 0) return choice;
    const { capability, caller, tenant, options } = request;
    this.#directory.record("decision", {
      kind: picker.queued ? "task" : "call",
      caller,
      tenant,
      capability,
      profile: picker.profile.name,
      chosen: choice.card.agent_id,
      reason: choice.reason,
      weight,
      candidates: reportScores((options.target ?? options.session) ? [choice.candidate] : picker.compared, picker),
    });
    return choice;
  }
}
