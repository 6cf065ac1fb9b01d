import type { Payload } from "../../protocol/payload.js";
import type { Origin } from "../requests.js";

/** Hands a call's chunks to its reader, and tells the reader when a later attempt has made them void. */
export class ChunkRelay {
  readonly #origin: Origin;
  /** The attempt whose chunks the reader holds. */
  #held: number | undefined;

  constructor(origin: Origin) {
    this.#origin = origin;
  }

  pass(chunk: Payload, attempt: number): void {
    this.heardFrom(attempt);
    this.#held = attempt;
    this.#origin.onChunk?.(chunk, attempt);
  }

  /** Needed for a result too, because the attempt that gives it may have sent no chunk. */
  heardFrom(attempt: number): void {
    if (this.#held === undefined || this.#held === attempt) return;
    this.#held = undefined;
    this.#origin.onRestart?.(attempt);
  }
}
