import type { Subscription } from "@nats-io/transport-node";
import type { Broker } from "../../broker/connection.js";
import { ANY_ADDRESS, addressOf, type Member, principalOf, subjects } from "../../protocol/subjects.js";
import { type KeeperAnswer, keeperQuestionSchema } from "./ask.js";

export interface KeeperConfig {
  self: Member;
  pools: string[];
  heartbeat: number;
  lease: number;
}

/** A lease to keep, with its entry's acknowledgement subject, if any, and the attempt's timeout; or the id of one to let go. */
export type LeaseChange = [taskId: string, ackSubject: string, timeoutMs: number] | string;

/** Every update, even an empty one, also shows that the sidecar's event loop is turning. */
export interface KeeperUpdate {
  leases?: LeaseChange[];
  working?: boolean;
  stopping?: boolean;
}

export interface KeeperHandle {
  update(update: KeeperUpdate): void;
  close(): void;
}

/** Shows the mesh that an agent is alive: heartbeats, lease renewals and answers about what it holds. */
export class Keeper implements KeeperHandle {
  readonly #broker: Broker;
  readonly #config: KeeperConfig;
  readonly #leases = new Map<string, { ackSubject: string; until: number }>();
  readonly #timers: NodeJS.Timeout[];
  readonly #questions: Subscription;
  #poolQuestions: Subscription[] = [];
  #stopping = false;
  #updatedAt = performance.now();

  constructor(broker: Broker, config: KeeperConfig) {
    this.#broker = broker;
    this.#config = config;
    const { self } = config;
    this.#questions = broker.listen(subjects.keeper(principalOf(self.agent_id), ANY_ADDRESS), (message) => {
      const { incarnation = self.incarnation, task = "" } = keeperQuestionSchema.parse(message.json());
      if (incarnation !== self.incarnation) return;
      const lease = this.#leases.get(task);
      const answer: KeeperAnswer = { v: 1, stopping: this.#stopping, holds: !!lease && !this.#isHung(lease) };
      broker.answer(message, JSON.stringify(answer));
    });
    this.#timers = [setInterval(this.#beat, config.heartbeat), setInterval(this.#renew, config.lease / 3)];
    broker.on("reconnect", this.#beat).on("reconnect", this.#renew);
  }

  update({ leases = [], working, stopping }: KeeperUpdate): void {
    this.#updatedAt = performance.now();
    this.#stopping = stopping ?? this.#stopping;
    for (const change of leases) {
      if (typeof change === "string") this.#leases.delete(change);
      else this.#leases.set(change[0], { ackSubject: change[1], until: this.#updatedAt + change[2] });
    }
    if (working === undefined || working === this.#poolQuestions.length > 0) return;
    for (const subscription of this.#poolQuestions) subscription.unsubscribe();
    this.#poolQuestions = (working ? this.#config.pools : []).map((pool) =>
      this.#broker.listen(subjects.pool(pool, ANY_ADDRESS), (message) => {
        if (!this.#hung) this.#broker.answer(message, "");
      }),
    );
  }

  close(): void {
    this.update({ working: false });
    this.#questions.unsubscribe();
    for (const timer of this.#timers) clearInterval(timer);
    this.#broker.off("reconnect", this.#beat).off("reconnect", this.#renew);
  }

  /** A sidecar whose event loop turns enforces its own timeouts. One that stays blocked past them is given up. */
  #isHung(lease: { until: number }): boolean {
    const now = performance.now();
    return now > lease.until && now - this.#updatedAt > this.#config.lease;
  }

  get #hung(): boolean {
    return [...this.#leases.values()].some((lease) => this.#isHung(lease));
  }

  readonly #beat = (): void => {
    if (!this.#hung) this.#broker.publish(subjects.registry("heartbeat", addressOf(this.#config.self)));
  };

  readonly #renew = (): void => {
    for (const lease of this.#leases.values())
      if (lease.ackSubject && !this.#isHung(lease)) this.#broker.publish(lease.ackSubject, "+WPI");
  };
}
