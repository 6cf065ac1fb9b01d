import type { KeeperHandle, LeaseChange } from "./keeper.js";

/** A lease that is kept a moment too long does no harm, unless a handler then blocks. See `settle`. */
const RELEASE_DELAY = 20;

/** Tells the keeper which leases to keep, in few messages, because each one wakes its thread. */
export class Leases {
  readonly #keeper: KeeperHandle;
  #changes: LeaseChange[] = [];
  #due = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(keeper: KeeperHandle) {
    this.#keeper = keeper;
  }

  /** Sent before any claim is, so the keeper knows of a task before its handler can block the event loop. */
  keep(taskId: string, ackSubject: string, timeoutMs: number): void {
    this.#changes.push([taskId, ackSubject, timeoutMs]);
    if (!this.#due) process.nextTick(this.flush);
    this.#due = true;
  }

  letGo(taskId: string): void {
    this.#changes.push(taskId);
    this.#timer ??= setTimeout(this.flush, RELEASE_DELAY);
  }

  /** Call it before a handler that has no lease starts. If it blocks, an ended task's lease would pass for a hung one. */
  settle(): void {
    if (this.#changes.length > 0) this.flush();
  }

  readonly flush = (): void => {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#due = false;
    this.#keeper.update({ leases: this.#changes });
    this.#changes = [];
  };
}
