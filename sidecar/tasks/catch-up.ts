import { setImmediate as nextTurn } from "node:timers/promises";

/** A longer wait may mean that a handler has blocked the event loop. */
const RECENT = 25;

/** A cancel can lie unread in the socket while a handler blocks. A task that was claimed meanwhile must not start first. */
export class CatchUp {
  #at = 0;
  #pending: Promise<void> | undefined;

  /** Resolves once what has arrived is read. Undefined if `time`, or the last such read, was only a moment ago. */
  since(time: number): Promise<void> | undefined {
    if (performance.now() - Math.max(time, this.#at) >= RECENT) this.#pending ??= this.#read();
    return this.#pending;
  }

  async #read(): Promise<void> {
    // Only the second turn is sure to follow a poll of the socket.
    await nextTurn();
    await nextTurn();
    this.#at = performance.now();
    this.#pending = undefined;
  }
}
