import { setTimeout as sleep } from "node:timers/promises";
import { STORAGE_PATIENCE } from "../../broker/stream-reader.js";
import type { StoredTask } from "../../broker/task-store.js";
import { HANDOVER_PATIENCE } from "../../protocol/handover.js";
import { isRunning, type Task } from "../../protocol/task.js";
import type { Context } from "../context.js";

const LOOK_EVERY = 1000;
const MAX_RESULT = 64 * 1024;

/**
 * Takes the records of a handed step to the sidecar that drives its run, which stores them in the commits that it makes
 * anyway. Each method resolves with the record's sequence, or undefined if the driver did not store it.
 */
export class Courier {
  readonly #context: Context;
  readonly #driver: string;
  readonly #since = performance.now();
  #recalled = false;
  #stopWaiting: ((seq: undefined) => void) | undefined;

  constructor(context: Context, driver: string) {
    this.#context = context;
    this.#driver = driver;
  }

  readonly deliver = (record: StoredTask): Promise<number | undefined> | undefined =>
    record.seq === 0 ? this.#claim(record.task) : this.#complete(record);

  /** Leaves the result to the driver no longer. */
  recall(): void {
    this.#recalled = true;
    this.#stopWaiting?.(undefined);
  }

  /** Only the driver can store the claim, because the step must not start unless the run's log says so. */
  async #claim(task: Task): Promise<number | undefined> {
    const { peers, store, self, closed } = this.#context;
    if (!isRunning(task.state)) return undefined;
    while (performance.now() - this.#since < STORAGE_PATIENCE + 2 * LOOK_EVERY && !closed.aborted) {
      const answer = await peers.ask(this.#driver, { v: 1, type: "step_claim", n: 0, task }, "", LOOK_EVERY);
      if (answer) return Number(answer);
      // The driver may have stored it and then died, or lost its own answer.
      const found = await store.read(task.work.message_id).catch(() => null);
      if (found) {
        const { event, owner, work } = found.task;
        const isOurs = event === "submit" && owner?.incarnation === self.incarnation;
        return isOurs && work.span_id === task.work.span_id ? found.seq : undefined;
      }
      if (found === undefined && answer === "") break;
      await sleep(LOOK_EVERY / 4);
    }
    return undefined;
  }

  /** Anything but a prompt, small result is worth storing at once. */
  #complete({ task, seq, body = "" }: StoredTask): Promise<number | undefined> | undefined {
    const prompt = !this.#recalled && performance.now() - this.#since < HANDOVER_PATIENCE;
    if (!prompt || task.state !== "completed" || body.length > MAX_RESULT) return undefined;
    return new Promise((resolve) => {
      this.#stopWaiting = resolve;
      void this.#context.peers
        .ask(this.#driver, { v: 1, type: "step_result", n: 0, task, after: seq }, body, HANDOVER_PATIENCE)
        .then((answer) => resolve(answer ? Number(answer) : undefined));
    });
  }
}
