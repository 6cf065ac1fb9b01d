// A hash of its key would place a session with no storage, but would move some sessions whenever a replica joins.
// So the first choice is stored, and each sidecar reads it once, and again after the mesh has changed.
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import type { SessionStore } from "../../broker/session-store.js";
import { serviceOf } from "../../protocol/names.js";
import type { Member } from "../../protocol/subjects.js";
import type { Candidate, Field, Tier } from "./field.js";
import type { MeshView } from "./mesh-view.js";
import { chooseByHash } from "./rendezvous.js";

const MAX_SESSIONS = 100_000;
/** One session may use several kinds of agent. */
const HOMES_PER_SESSION = 16;
/** Calls need no storage, so after this long a session goes on with what this sidecar knows. */
const STORE_PATIENCE = 1000;
const RECENT = 1000;
const MAX_TRIES = 3;

interface Binding {
  homes: Member[];
  revision: number;
  readAt: number;
}

export interface SessionQuestion {
  session: string;
  field(): Field;
  /** Looks for an instance that this sidecar has not heard of. */
  find(isFound: () => boolean): Promise<void>;
  /** False to read only. */
  bind: boolean;
}

const isHealthy = ({ vitals }: Candidate): boolean => vitals.standing === "healthy";

function homeIn(homes: Member[], field: Field, tier: Tier | undefined): Candidate | undefined {
  for (const { agent_id, incarnation } of homes) {
    const home = field.byId.get(agent_id);
    if (home && home.rank === tier?.rank && home.card.incarnation === incarnation) return home;
  }
  return undefined;
}

export class Sessions {
  readonly #view: MeshView;
  readonly #store: SessionStore;
  readonly #now: () => number;
  readonly #bindings = new LRUCache<string, Binding>({ maxSize: MAX_SESSIONS, sizeCalculation: () => 1 });

  constructor(view: MeshView, store: SessionStore, now: () => number) {
    this.#view = view;
    this.#store = store;
    this.#now = now;
  }

  /** Whether `pick` may be trusted without `settle`. Work that is failing over does not stop to read again. */
  isSettled(session: string, field: Field, isFailover: boolean): boolean {
    const binding = this.#bindings.get(session);
    if (!binding) return false;
    if (this.#now() - binding.readAt < RECENT) return true;
    const isCurrent = isFailover || binding.revision === this.#view.revision;
    return isCurrent && homeIn(binding.homes, field, field.tiers[0]) !== undefined;
  }

  /** The session's instance within `tier`, or a stand-in while that one is full or in doubt. */
  pick(session: string, field: Field, tier: Tier, isUsable: (candidate: Candidate) => boolean): Candidate | undefined {
    const home = homeIn(this.#bindings.get(session)?.homes ?? [], field, tier);
    return home && isUsable(home) ? home : chooseByHash(session, tier, isUsable);
  }

  /** Reads where the session lives. If that is nowhere that can take this work, it binds the session. */
  async settle(question: SessionQuestion): Promise<void> {
    const { session } = question;
    const known = this.#bindings.get(session)?.homes ?? [];
    const patience = new AbortController();
    const stored = await Promise.race([
      this.#agree(question, known),
      sleep(STORE_PATIENCE, undefined, { signal: patience.signal }),
    ]);
    patience.abort();
    const homes = stored ?? this.#withHome(question, known);
    this.#bindings.set(session, { homes, revision: this.#view.revision, readAt: this.#now() });
  }

  /** Undefined if the store cannot be used. */
  async #agree(question: SessionQuestion, known: Member[]): Promise<Member[] | undefined> {
    const { session, find, bind } = question;
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      try {
        const stored = await this.#store.read(session);
        const before = stored?.homes ?? known;
        const keepsHome = () => this.#withHome({ ...question, bind: true }, before) === before;
        // Its instance may have started so lately that word of it is still on the way.
        if (!keepsHome() && before.some((home) => !this.#isOnline(home))) await find(keepsHome);
        const homes = this.#withHome(question, before);
        if (bind && homes !== stored?.homes && homes.length > 0)
          await this.#store.write(session, homes, stored?.seq ?? 0);
        return homes;
      } catch {
        // Most often another sidecar bound the session first, which the next read shows.
      }
    }
    return undefined;
  }

  /** `homes` itself if one of them fits. A new home replaces those of its service that take no work, for good. */
  #withHome({ session, field: currentField, bind }: SessionQuestion, homes: Member[]): Member[] {
    const field = currentField();
    const [tier] = field.tiers;
    if (!bind || !tier || homeIn(homes, field, tier)) return homes;
    const chosen = (chooseByHash(session, tier, isHealthy) ?? chooseByHash(session, tier, () => true))?.card;
    if (!chosen) return homes;
    const stays = (home: Member) => {
      const card = this.#isOnline(home) && this.#view.card(home.agent_id);
      return serviceOf(home.agent_id) !== serviceOf(chosen.agent_id) || (card && this.#view.takesWork(card));
    };
    return [...homes.filter(stays), { agent_id: chosen.agent_id, incarnation: chosen.incarnation }].slice(
      -HOMES_PER_SESSION,
    );
  }

  #isOnline({ agent_id, incarnation }: Member): boolean {
    return this.#view.card(agent_id)?.incarnation === incarnation;
  }
}
