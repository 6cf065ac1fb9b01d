const WINDOW = 10_000;
const KEPT_IN_FULL = 20;

/**
 * Chooses the decisions that are recorded for audit. A quiet sidecar records them all; a busy one records the n-th of
 * each window with the chance 20/n, which comes to about 250 in a million.
 */
export class Sampler {
  readonly #random: () => number;
  #windowEndsAt = 0;
  #count = 0;

  constructor(random: () => number) {
    this.#random = random;
  }

  /** How many decisions this one stands for, or 0 if it is not recorded. */
  weigh(now: number): number {
    if (now >= this.#windowEndsAt) {
      this.#windowEndsAt = now + WINDOW;
      this.#count = 0;
    }
    const weight = Math.max(1, ++this.#count / KEPT_IN_FULL);
    return this.#random() * weight < 1 ? weight : 0;
  }
}
