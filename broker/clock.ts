import type { Broker } from "./connection.js";
import { TASK_STREAM } from "./layout.js";

/** The broker's time. Stored times use it, so a member whose own clock is wrong changes nothing. */
export class BrokerClock {
  readonly #broker: Broker;
  #offset = performance.timeOrigin;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  now(): number {
    return Math.round(performance.now() + this.#offset);
  }

  /** The broker's time, to the microsecond, of a moment on `performance.now()`. */
  at(moment: number): number {
    return Math.round((moment + this.#offset) * 1000) / 1000;
  }

  /** Takes in a time that the broker's clock is known to have passed. */
  observe(time: number): void {
    this.#offset = Math.max(this.#offset, time - performance.now());
  }

  async sync(): Promise<void> {
    const sentAt = performance.now();
    const { ts } = await this.#broker.jsm.streams.info(TASK_STREAM);
    const receivedAt = performance.now();
    if (!ts) return;
    // The broker read its clock between the two, so move only as far as that proves necessary.
    const time = Date.parse(ts);
    this.#offset = Math.min(Math.max(this.#offset, time - receivedAt), time + 1 - sentAt);
  }
}
