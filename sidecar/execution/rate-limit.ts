import type { AgentSpec } from "../../protocol/card.js";

/** A sliding window. A token bucket would let twice the limit through at the start, which an upstream API counts. */
export class RateLimit {
  readonly #count: number;
  readonly #window: number;
  readonly #starts: number[] = [];

  constructor({ count, per_ms }: NonNullable<AgentSpec["rate_limit"]>) {
    this.#count = Math.ceil(count);
    this.#window = (per_ms * this.#count) / count;
  }

  get idle(): boolean {
    return this.room(performance.now()) === this.#count;
  }

  room(now: number): number {
    while ((this.#starts[0] ?? Infinity) <= now - this.#window) this.#starts.shift();
    return this.#count - this.#starts.length;
  }

  spend(now: number): void {
    this.#starts.push(now);
  }
}
