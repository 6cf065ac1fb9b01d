import { LRUCache } from "lru-cache";
import { encodeFrame } from "../../protocol/frames.js";
import { type Advance, advanceSchema } from "../../protocol/workflow/log.js";
import type { Context } from "../context.js";
import type { Driver } from "./driver.js";

/** After this long without an answer, the sidecar that holds the chore advances the run itself. */
const PATIENCE = 1000;
const SILENCE_REMEMBERED = 10_000;
const MAX_RELAYS = 2;

/**
 * The broker deals chores out in turn, so the ends of parallel steps reach different sidecars, which would each read the
 * run and then collide. They pass them to the one that has the run in memory. That is only a short cut: the chore stays
 * with the sidecar that pulled it until the advance is stored.
 */
export class Relay {
  readonly #context: Context;
  readonly #driver: Driver;
  readonly #answers = new Map<number, { batch: number; answer: (done: boolean) => void }>();
  readonly #silent = new LRUCache<string, true>({ max: 1000, ttl: SILENCE_REMEMBERED });
  #count = 0;

  constructor(context: Context, driver: Driver) {
    this.#context = context;
    this.#driver = driver;
    context.peers.on("advanced", ({ n, done }, _body, from) => {
      this.#silent.delete(from.address);
      this.#answers.get(n)?.answer(done);
    });
    context.peers.bounceListeners.push((bounced) => {
      for (const { batch, answer } of this.#answers.values()) if (batch === bounced) answer(false);
    });
  }

  take(chore: unknown, storedAt: number): Promise<void> {
    const advance = advanceSchema.parse(chore);
    // Our estimate of the broker's clock may lag behind the timer that has just fired.
    if (!advance.task) this.#context.clock.observe(storedAt);
    return this.#advance(advance, advance.via, 0);
  }

  async serve(from: string, n: number, relays: number, chore: string): Promise<void> {
    let done = true;
    try {
      await this.#advance(advanceSchema.parse(JSON.parse(chore)), undefined, relays);
    } catch {
      // The sender tries it next, and reports what goes wrong.
      done = false;
    }
    this.#context.peers.send(from, { v: 1, type: "advanced", n, done });
  }

  async #advance(advance: Advance, via: string | undefined, relays: number): Promise<void> {
    // A timer's chore stays here, with the clock that it has just corrected.
    const lead = advance.task ? this.#driver.leadOf(advance.run) : undefined;
    const to = via === undefined || via === this.#context.address ? lead : via;
    if (to !== undefined && relays < MAX_RELAYS) {
      if (!this.#silent.has(to) && (await this.#pass(to, advance, relays + 1))) return;
      if (lead === to) this.#driver.takeLead(advance.run);
    }
    return this.#driver.advance(advance);
  }

  #pass(to: string, advance: Advance, relays: number): Promise<boolean> {
    const n = ++this.#count;
    const frame = encodeFrame({ v: 1, type: "advance", n, relays }, JSON.stringify(advance));
    const batch = this.#context.peers.sendEncoded(to, frame, true);
    return new Promise((resolve) => {
      const answer = (done: boolean) => {
        clearTimeout(timer);
        this.#answers.delete(n);
        resolve(done);
      };
      const timer = setTimeout(() => {
        this.#silent.set(to, true);
        answer(false);
      }, PATIENCE);
      this.#answers.set(n, { batch, answer });
    });
  }
}
