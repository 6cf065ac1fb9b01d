const RETRIES_PER_CALL = 0.2;
const RETRIES_PER_SECOND = 10;
const RESERVE = 100;

/**
 * A fixed count of retries for each call triples the load on agents just when they are failing. So all of a sidecar's
 * calls share a budget: a fifth of its traffic, and a little more for when traffic is light.
 */
export class RetryBudget {
  #balance = RESERVE;
  #refilledAt = 0;

  deposit(): void {
    if (this.#balance < RESERVE) this.#balance += RETRIES_PER_CALL;
  }

  withdraw(now: number): boolean {
    this.#balance = Math.min(RESERVE, this.#balance + ((now - this.#refilledAt) / 1000) * RETRIES_PER_SECOND);
    this.#refilledAt = now;
    if (this.#balance < 1) return false;
    this.#balance--;
    return true;
  }
}
