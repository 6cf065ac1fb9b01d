import { ReachError } from "../../protocol/errors.js";
import { waitUntil } from "../wait-until.js";

/** The calls that a sidecar is making for its API's clients, so that a stop can let them finish. */
export class OpenCalls {
  #count = 0;
  #closed = false;
  readonly #ended = () => void this.#count--;

  track<T>(start: () => Promise<T>): Promise<T> {
    if (this.#closed) {
      throw new ReachError("BUSY", "This sidecar is stopping. Send the request again.", { notStarted: true });
    }
    const call = start();
    this.#count++;
    call.then(this.#ended, this.#ended);
    return call;
  }

  async close(graceMs: number): Promise<void> {
    this.#closed = true;
    await waitUntil(() => this.#count === 0, graceMs);
  }
}
