import type { Broker } from "../broker/connection.js";
import type { Logger } from "../broker/log.js";
import type { Card } from "../protocol/card.js";
import { checkOffers, supersedes } from "../protocol/card-checks.js";
import { checkConstraint } from "../protocol/constraint.js";
import { parseInput, ReachError } from "../protocol/errors.js";
import { archiveOf, entryOf } from "../protocol/index-entries.js";
import { registrationSchema } from "../protocol/registry-messages.js";
import type { Settings } from "../protocol/settings.js";
import { addressOf, type Member } from "../protocol/subjects.js";
import type { IndexStore } from "./index-store.js";

/** Every sidecar holds the archive, so it keeps only the most recent departures. */
const MAX_ARCHIVED = 1000;

export interface MembershipOptions {
  broker: Broker;
  store: IndexStore;
  settings: Settings;
  clock: { now(): number };
  log: Logger;
}

/** Who is in the index: agents join, beat, leave, or fall silent and are archived. */
export class Membership {
  readonly #options: MembershipOptions;
  /** By address, on the monotonic clock. Heartbeats never enter the index. */
  readonly #heardAt = new Map<string, number>();
  #sweptAt = performance.now();
  #listeningSince = performance.now();

  constructor(options: MembershipOptions) {
    this.#options = options;
  }

  heartbeat(sender: Member): void {
    this.#heardAt.set(addressOf(sender), performance.now());
  }

  async register(sender: Member, body: unknown): Promise<void> {
    const { store, log } = this.#options;
    const { card, starting } = parseInput(registrationSchema, body, "The registration");
    const id = card.agent_id;
    if (addressOf(card) !== addressOf(sender)) {
      throw new ReachError("FORBIDDEN", `${sender.agent_id} cannot register ${id}. Use that agent's own credentials.`);
    }
    for (const { constraints } of card.capabilities) constraints.forEach(checkConstraint);
    if (starting) checkOffers(card, store.catalog);
    this.heartbeat(sender);
    const wasListed = this.#cardOf(sender) !== undefined;
    await store.update((catalog) => {
      const current = catalog.get("agent", id);
      const archived = catalog.get("archive", id);
      const hasLeft = archived?.reason === "left" && archived.card.incarnation === card.incarnation;
      if (hasLeft || (current && !supersedes(card, current))) return [];
      const tags = card.capabilities.map(({ name }) => name).filter((name) => !catalog.offerBarredBy(id, name));
      const known = [...new Set(tags)].map((name) => entryOf("known", { v: 1, name }));
      return [entryOf("agent", card), ...known, { kind: "archive", name: id }];
    });
    if (!wasListed && this.#cardOf(sender)) log.info({ agent_id: id, version: card.version }, "An agent joined");
  }

  async leave(sender: Member): Promise<void> {
    // Another registry may have stored the card a moment ago.
    if (!this.#cardOf(sender)) await this.#options.store.sync();
    await this.#archive(sender, performance.now(), "left");
  }

  /** Archives the silent, and forgets old departures. */
  async sweep(): Promise<void> {
    const { broker, store, settings } = this.#options;
    const now = performance.now();
    // Silence proves nothing while this registry was itself stopped, stalled or cut off.
    if (now - this.#sweptAt > 2 * settings.heartbeat) this.#listeningSince = now;
    this.#sweptAt = now;
    await this.#liftExpiredDrains();
    const listenedFor = Math.min(now - this.#listeningSince, broker.connectedFor);
    const cards = new Map(Array.from(store.catalog.all("agent").values(), (card) => [addressOf(card), card]));
    for (const address of cards.keys()) if (!this.#heardAt.has(address)) this.#heardAt.set(address, now);
    if (listenedFor <= settings.unhealthy_after) return;
    const silent = [...this.#heardAt].filter(([, heardAt]) => now - heardAt > settings.unhealthy_after);
    // A connection can be dead without knowing it. If it is not, this brings in any heartbeat that is on its way.
    if (silent.length > 0) await store.sync();
    await Promise.all(
      silent.map(async ([address, heardAt]) => {
        if (this.#heardAt.get(address) !== heardAt || broker.connectedFor < listenedFor) return;
        const card = cards.get(address);
        if (card) await this.#archive(card, heardAt, "silent");
        if (this.#heardAt.get(address) === heardAt) this.#heardAt.delete(address);
      }),
    );
    await this.#pruneArchive();
  }

  #cardOf({ agent_id, incarnation }: Member): Card | undefined {
    const card = this.#options.store.catalog.get("agent", agent_id);
    return card?.incarnation === incarnation ? card : undefined;
  }

  /** Only the member's own card: an old process's goodbye cannot erase its successor. */
  async #archive(member: Member, heardAt: number, reason: "left" | "silent"): Promise<void> {
    const { store, clock, log } = this.#options;
    const lastSeen = clock.now() - (performance.now() - heardAt);
    if (this.#cardOf(member)) log.info({ agent_id: member.agent_id, reason }, "An agent is gone");
    await store.update(() => {
      const card = this.#cardOf(member);
      return card ? [archiveOf(card, lastSeen, reason), { kind: "agent", name: card.agent_id }] : [];
    });
  }

  async #liftExpiredDrains(): Promise<void> {
    const { store, clock } = this.#options;
    const expired = () =>
      [...store.catalog.all("drain").values()].filter(({ until = Infinity }) => until < clock.now());
    if (expired().length > 0)
      await store.update(() => expired().map(({ target }) => ({ kind: "drain", name: target })));
  }

  #pruneArchive(): Promise<void> {
    const { store, clock, settings } = this.#options;
    const cutoff = new Date(clock.now() - settings.retention).toISOString();
    return store.update((catalog) =>
      [...catalog.all("archive").values()]
        .sort((a, b) => (a.last_seen < b.last_seen ? 1 : -1))
        .filter(({ last_seen }, at) => at >= MAX_ARCHIVED || last_seen < cutoff)
        .map(({ card }) => ({ kind: "archive", name: card.agent_id })),
    );
  }
}
