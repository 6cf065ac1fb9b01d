import { isDeepStrictEqual } from "node:util";
import type { Msg, Subscription } from "@nats-io/transport-node";
import type { Broker } from "../../broker/connection.js";
import type { Logger } from "../../broker/log.js";
import { type Card, cardSchema } from "../../protocol/card.js";
import { checkCard, checkOffers, supersedes } from "../../protocol/card-checks.js";
import { parseInput, ReachError } from "../../protocol/errors.js";
import { stringifyJson } from "../../protocol/json.js";
import { discoverySchema } from "../../protocol/registry-messages.js";
import { addRun, type Histogram } from "../../protocol/run-times.js";
import type { Settings } from "../../protocol/settings.js";
import { nearDuplicateWarnings } from "../../protocol/similar-tags.js";
import { ANY_ADDRESS, addressOf, senderOf, subjects } from "../../protocol/subjects.js";
import { entryOf } from "../maps.js";
import type { Directory } from "./directory.js";
import { answerTopic } from "./discovery.js";

const REGISTRY_TIMEOUT = 2000;

const newHistogram = (): Histogram => ({});

export interface PresenceOptions {
  broker: Broker;
  directory: Directory;
  card: Card;
  settings: Settings;
  log: Logger;
}

/** Keeps an agent's card known to the mesh: through the registry, and directly while that does not answer. */
export class Presence {
  readonly #broker: Broker;
  readonly #directory: Directory;
  readonly #log: Logger;
  readonly #address: string;
  readonly #subscription: Subscription;
  readonly #stopFollowingPulse: () => void;
  readonly #runs = new Map<string, Histogram>();
  #card: Card;
  /** Whether other sidecars may hold this card from its own word. If so, they must hear of each change. */
  #spokeDirectly = false;
  /** Messages about the card go one at a time, so that none overtakes another. */
  #sending: Promise<unknown> = Promise.resolve();
  #isQueued = false;
  #leaving: Promise<void> | undefined;

  private constructor({ broker, directory, log }: PresenceOptions, card: Card) {
    this.#broker = broker;
    this.#directory = directory;
    this.#log = log;
    this.#card = card;
    this.#address = addressOf(card);
    this.#subscription = broker.listen(subjects.gossip("discover", ANY_ADDRESS), (message) => this.#answer(message));
    this.#stopFollowingPulse = directory.registry.onPulse(() => {
      if (!this.#isIndexed() && !this.#isReplaced()) this.#resync();
      this.#reportRuns();
    });
    broker.on("reconnect", this.#resync);
  }

  /** Works with the registry down. Rejects if the card is unusable, or if the dictionary or the policy bars it. */
  static async start(options: PresenceOptions): Promise<Presence> {
    const { directory, log } = options;
    const card = parseInput(cardSchema, JSON.parse(stringifyJson(options.card)), "The agent's card");
    checkCard(card);
    checkOffers(card, directory.catalog);
    const newTags = card.capabilities.map(({ name }) => name).filter((tag) => !directory.isKnown(tag));
    const canonical = (tag: string) => directory.catalog.canonical(tag);
    for (const warning of nearDuplicateWarnings(newTags, directory.knownTags(), canonical)) log.warn(warning);
    const presence = new Presence(options, card);
    try {
      const registering = presence.#register(true);
      presence.#sending = registering.catch(() => undefined);
      await registering;
    } catch (error) {
      await presence.leave();
      throw error;
    }
    return presence;
  }

  setStatus(status: Card["status"]): void {
    if (status !== this.#card.status) this.change({ status });
  }

  change(fields: Partial<Pick<Card, "status" | "capabilities">>): void {
    if (this.#leaving) return;
    this.#card = { ...this.#card, ...fields };
    this.#directory.roster.heard(this.#card, performance.now());
    this.#resync();
  }

  /** Feeds the learned timeouts. Runs that timed out count too. */
  recordRun(capability: string, ms: number): void {
    addRun(entryOf(this.#runs, capability, newHistogram), ms);
  }

  leave(): Promise<void> {
    this.#leaving ??= this.#leave();
    return this.#leaving;
  }

  async #leave(): Promise<void> {
    this.#subscription.unsubscribe();
    this.#stopFollowingPulse();
    this.#broker.off("reconnect", this.#resync);
    await this.#sending;
    this.#reportRuns();
    this.#directory.roster.remove(this.#card, false);
    const isRecorded = await this.#directory.registry.request("registry", "leave", { v: 1 }, REGISTRY_TIMEOUT).then(
      () => true,
      () => false,
    );
    if (!isRecorded || this.#spokeDirectly) await this.#tellAll("leave", "");
  }

  readonly #resync = (): void => {
    if (this.#isQueued) return;
    this.#isQueued = true;
    this.#sending = this.#sending
      .then(() => {
        this.#isQueued = false;
        return this.#leaving ? undefined : this.#register(false);
      })
      .catch((error: unknown) => this.#log.warn({ err: error }, "The registry refused this agent's card"));
  };

  async #register(starting: boolean): Promise<void> {
    const card = this.#card;
    const { registry, roster } = this.#directory;
    roster.heard(card, performance.now());
    let isRecorded = false;
    try {
      await registry.request("registry", "register", { v: 1, card, starting }, REGISTRY_TIMEOUT);
      isRecorded = true;
    } catch (error) {
      if (!(error instanceof ReachError && error.retryable)) throw error;
    }
    if (isRecorded && !this.#spokeDirectly) return;
    this.#spokeDirectly = !isRecorded;
    await this.#tellAll("announce", JSON.stringify(card));
  }

  async #tellAll(topic: string, body: string): Promise<void> {
    if (!this.#broker.connected) return;
    this.#broker.publish(subjects.gossip(topic, this.#address), body);
    await this.#broker.nc.flush().catch(() => undefined);
  }

  #isIndexed(): boolean {
    return isDeepStrictEqual(this.#directory.catalog.get("agent", this.#card.agent_id), this.#card);
  }

  #isReplaced(): boolean {
    const indexed = this.#directory.catalog.get("agent", this.#card.agent_id);
    return indexed !== undefined && !supersedes(this.#card, indexed);
  }

  #answer(request: Msg): void {
    const { tags, everyone } = discoverySchema.parse(request.json());
    const offers = (tag: string) => this.#card.capabilities.some(({ name }) => this.#directory.matches(tag, name));
    if (!tags.some(offers) || (!everyone && this.#isIndexed())) return;
    this.#spokeDirectly = true;
    const topic = answerTopic(senderOf(request.subject));
    this.#broker.publish(subjects.gossip(topic, this.#address), JSON.stringify(this.#card));
  }

  /** While the registry is down the counts add up here, in a bounded number of buckets. */
  #reportRuns(): void {
    if (this.#runs.size === 0 || !this.#directory.registry.isUp) return;
    const report = { v: 1, pool: this.#card.pool, runs: [...this.#runs] };
    this.#broker.publish(subjects.registry("runs", this.#address), JSON.stringify(report));
    this.#runs.clear();
  }
}
