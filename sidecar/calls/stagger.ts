import type { Peers } from "../peers.js";

/** A smaller part would not pay for its own write to the socket. */
const MIN_PART = 16;

/**
 * Holds back the second half of a burst of replies for one turn. Callers that send again on a reply would otherwise stay
 * in one batch, with each process idle while another has it. In two, the agent works on one and the caller on the other.
 */
export class Stagger {
  readonly #peers: Peers;
  readonly #held: (() => void)[] = [];
  #messageAt = 0;
  #room = 0;

  constructor(peers: Peers) {
    this.#peers = peers;
  }

  /** Whether the next reply of the message in hand goes to its caller in this turn. */
  admits(inFlight: number): boolean {
    if (this.#messageAt !== this.#peers.heardAt) {
      this.#messageAt = this.#peers.heardAt;
      this.#room = Math.max(MIN_PART, inFlight / 2);
    }
    return this.#room-- > 0;
  }

  hold(deliver: () => void): void {
    if (this.#held.push(deliver) > 1) return;
    setImmediate(() => {
      // What the first half led to leaves now, and not together with the second's.
      this.#peers.flush();
      for (const held of this.#held.splice(0)) held();
    });
  }
}
