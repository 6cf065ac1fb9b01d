import type { Broker } from "./connection.js";
import { patiently } from "./stream-reader.js";

/** Followers hear from their leader every second, and elect another after four at the soonest. */
const LEASE = 3000;

/** A leader that is cut off goes on answering for some seconds after it was replaced, with what it knew before. */
export class LeaderLease {
  readonly #broker: Broker;
  readonly #stream: string;
  /** On `performance.now()`. No other leader can have been elected before then. */
  #until = 0;
  #confirming: Promise<void> | undefined;

  constructor(broker: Broker, stream: string) {
    this.#broker = broker;
    this.#stream = stream;
  }

  /** Resolves once the stream has a leader with a majority. It asks the broker about every two seconds. */
  async confirm(): Promise<void> {
    const left = this.#until - performance.now();
    // After a reconnect, another node may answer than the one that was confirmed.
    if (left > 0 && this.#broker.connectedFor > LEASE - left) return;
    this.#confirming ??= this.confirmAfresh().finally(() => {
      this.#confirming = undefined;
    });
    await this.#confirming;
  }

  confirmAfresh(): Promise<void> {
    return patiently(this.#broker, async () => {
      const askedAt = performance.now();
      const { cluster, config } = await this.#broker.jsm.streams.info(this.#stream);
      const silences = (cluster?.leader ? (cluster.replicas ?? []) : [])
        .flatMap(({ active }) => (active > 0 ? [active / 1e6] : []))
        .sort((a, b) => a - b);
      // The leader and the followers that it heard from last make the majority.
      const silence = [0, ...silences][config.num_replicas >> 1] ?? Infinity;
      if (silence >= LEASE) throw new Error("no leader has a majority");
      this.#until = askedAt + LEASE - silence;
    });
  }
}
