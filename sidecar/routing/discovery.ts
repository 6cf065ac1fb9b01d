// Without the registry the index stands still, so sidecars learn of each other directly. Cards travel on subjects
// that end in their sender's address, which the broker checks: no sidecar can speak for another.

import { setTimeout as sleep } from "node:timers/promises";
import { type Msg, RequestError, type Subscription } from "@nats-io/transport-node";
import type { Broker } from "../../broker/connection.js";
import { type Card, cardSchema } from "../../protocol/card.js";
import { roleOf } from "../../protocol/names.js";
import { ANY_ADDRESS, addressOf, type Member, principalOf, senderOf, subjects } from "../../protocol/subjects.js";
import type { MeshView } from "./mesh-view.js";
import type { RegistryClient } from "./registry-client.js";

/** How long answers are awaited. With the registry up, the index is nearly always the whole answer. */
const WINDOW = { short: 100, long: 750 };
const KEEPER_TIMEOUT = 1000;
/** A tag that has not been used for this long is no longer rediscovered. */
const IN_USE_FOR = 600_000;
const MAX_TAGS = 1000;

/** The topic on which answers reach one asker. */
export const answerTopic = (asker: Member): string => `found-${asker.incarnation}`;

interface Round {
  done: Promise<void>;
  endedAt?: number;
}

export class Discovery {
  readonly #broker: Broker;
  readonly #view: MeshView;
  readonly #registry: RegistryClient;
  readonly #address: string;
  readonly #subscriptions: Subscription[];
  readonly #timer: NodeJS.Timeout;
  readonly #usedAt = new Map<string, number>();
  readonly #rounds = new Map<string, Round>();
  /** When the latest full roll call for each tag began. */
  readonly #calledAt = new Map<string, number>();
  readonly #heardAt = new WeakMap<Card, number>();
  /** A gateway lists every agent, and so keeps track of them all. */
  readonly #watchesAll: boolean;

  constructor(broker: Broker, self: Member, view: MeshView, registry: RegistryClient) {
    this.#broker = broker;
    this.#view = view;
    this.#registry = registry;
    this.#address = addressOf(self);
    this.#watchesAll = roleOf(self.agent_id) === "gateway";
    const on = (topic: string, listener: (message: Msg) => void) =>
      broker.listen(subjects.gossip(topic, ANY_ADDRESS), listener);
    this.#subscriptions = [
      on("announce", this.#hear),
      on(answerTopic(self), this.#hear),
      on("leave", (message) => view.roster.remove(senderOf(message.subject), false)),
    ];
    this.#timer = setInterval(() => this.#tick(), view.settings.heartbeat).unref();
  }

  /** Notes that work is being routed to `tag`, so that its agents are kept track of without the registry. */
  use(tag: string): void {
    const isNew = !this.#usedAt.has(tag);
    if (isNew && this.#usedAt.size >= MAX_TAGS) return;
    this.#usedAt.set(tag, performance.now());
    if (isNew && !this.#registry.isUp) void this.rollCall([tag], WINDOW.long);
  }

  /** Asks who offers `tag`, and resolves once `isFound` or when the answers are in. */
  async find(tag: string, syncIndex: () => Promise<void>, isFound: () => boolean): Promise<void> {
    if (!this.#broker.connected) return;
    let round = this.#rounds.get(tag);
    const age = round?.endedAt === undefined ? 0 : performance.now() - round.endedAt;
    if (this.#isTracked(tag)) round = undefined;
    else if (!round || age > Math.min(this.#view.settings.heartbeat, this.#broker.connectedFor)) {
      round = this.#startRound(tag, syncIndex);
    }
    // Whoever started since a recent round has said so. One trip to the broker brings that word in.
    const done = round && round.endedAt === undefined ? round.done : this.#flush();
    await new Promise<void>((resolve) => {
      const finish = () => {
        stop();
        resolve();
      };
      const stop = this.#view.onChange(() => isFound() && finish());
      void done.then(finish);
    });
  }

  /** Asks every agent that offers one of `tags` for its card, and drops those that prove to be gone. */
  async rollCall(tags: string[], window = WINDOW.short): Promise<void> {
    const askedAt = performance.now();
    this.#ask(tags, true);
    await sleep(window, undefined, { ref: window === WINDOW.short });
    if (window === WINDOW.long) for (const tag of tags) this.#calledAt.set(tag, askedAt);
    const expected = new Set(tags.flatMap((tag) => [...this.#view.offering(tag)]));
    for (const card of expected) if ((this.#heardAt.get(card) ?? -1) < askedAt) void this.#checkOn(card, askedAt);
    await this.#flush();
  }

  close(): void {
    clearInterval(this.#timer);
    for (const subscription of this.#subscriptions) subscription.unsubscribe();
  }

  /** Without the registry, the regular roll calls already ask everyone, so nobody need wait for another. */
  #isTracked(tag: string): boolean {
    const calledAt = Math.max(...[tag, "*"].map((called) => this.#calledAt.get(called) ?? -Infinity));
    const fresh = Math.min(2 * this.#view.settings.heartbeat + WINDOW.long, this.#broker.connectedFor);
    return !this.#registry.isUp && performance.now() - calledAt < fresh;
  }

  #startRound(tag: string, syncIndex: () => Promise<void>): Round {
    const run = async () => {
      const isUp = await this.#registry.ping();
      this.#ask([tag], !isUp || this.#view.roster.hasMissing);
      const synced = Promise.race([syncIndex().catch(() => undefined), sleep(WINDOW.long, undefined, { ref: false })]);
      await Promise.all([synced, sleep(isUp ? WINDOW.short : WINDOW.long)]);
      round.endedAt = performance.now();
    };
    const round: Round = { done: run() };
    if (this.#rounds.size >= MAX_TAGS) this.#rounds.clear();
    this.#rounds.set(tag, round);
    return round;
  }

  async #flush(): Promise<void> {
    if (!this.#broker.connected) return;
    await Promise.race([this.#broker.nc.flush().catch(() => undefined), sleep(WINDOW.long, undefined, { ref: false })]);
  }

  #ask(tags: string[], everyone: boolean): void {
    this.#broker.publish(subjects.gossip("discover", this.#address), JSON.stringify({ v: 1, tags, everyone }));
  }

  readonly #hear = (message: Msg): void => {
    const card = cardSchema.parse(message.json());
    if (addressOf(card) !== addressOf(senderOf(message.subject))) return;
    this.#view.roster.heard(card, performance.now());
    const live = this.#view.card(card.agent_id);
    if (live?.incarnation === card.incarnation) this.#heardAt.set(live, performance.now());
  };

  /** Silence alone proves nothing, since a handler may be blocking the agent's event loop. Its keeper would answer. */
  async #checkOn(card: Card, askedAt: number): Promise<void> {
    if (!this.#broker.connected) return;
    if (!this.#heardAt.has(card)) this.#heardAt.set(card, askedAt - 1);
    try {
      const keeper = subjects.keeper(principalOf(card.agent_id), this.#address);
      await this.#broker.nc.request(keeper, JSON.stringify({ v: 1, incarnation: card.incarnation }), {
        timeout: KEEPER_TIMEOUT,
      });
      this.#heardAt.set(card, performance.now());
    } catch (error) {
      const heardAt = this.#heardAt.get(card) ?? askedAt;
      const silence = Math.min(performance.now() - heardAt, this.#broker.connectedFor);
      const nobodyListens = error instanceof RequestError && error.isNoResponders() && heardAt < askedAt;
      if (nobodyListens || silence > this.#view.settings.unhealthy_after) this.#view.roster.remove(card, true);
    }
  }

  #tick(): void {
    const now = performance.now();
    const { roster, settings } = this.#view;
    for (const times of [this.#usedAt, this.#calledAt]) {
      for (const [tag, at] of times) if (now - at > IN_USE_FOR) times.delete(tag);
    }
    if (this.#registry.upFor > settings.unhealthy_after) roster.forgetHeardBefore(now - settings.unhealthy_after);
    if (!this.#broker.connected || (this.#registry.isUp && !roster.hasMissing)) return;
    const tags = this.#watchesAll ? ["*"] : [...this.#usedAt.keys()];
    if (tags.length > 0) void this.rollCall(tags, WINDOW.long);
  }
}
