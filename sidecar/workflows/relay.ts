import { LRUCache } from "lru-cache";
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
  readonly #silent = new LRUCache<string, true>({ max: 1000, ttl: SILENCE_REMEMBERED });

  constructor(context: Context, driver: Driver) {
    this.#context = context;
    this.#driver = driver;
  }

  take(chore: unknown, storedAt: number): Promise<void> {
    const advance = advanceSchema.parse(chore);
    // Our estimate of the broker's clock may lag behind the timer that has just fired.
    if (!advance.task) this.#context.clock.observe(storedAt);
    return this.#advance(advance, advance.via, 0);
  }

  /** If it fails, the sender tries the advance next, and reports what goes wrong. */
  async serve(relays: number, chore: string): Promise<string> {
    await this.#advance(advanceSchema.parse(JSON.parse(chore)), undefined, relays);
    return "done";
  }

  async #advance(advance: Advance, via: string | undefined, relays: number): Promise<void> {
    // A timer's chore stays here, with the clock that it has just corrected.
    const lead = advance.task ? this.#driver.leadOf(advance.run) : undefined;
    const to = via === undefined || via === this.#context.address ? lead : via;
    if (to !== undefined && relays < MAX_RELAYS) {
      if (!this.#silent.has(to) && (await this.#pass(to, advance, relays + 1))) return;
      if (lead === to) this.#driver.takeLead(advance.run);
    }
    await this.#driver.advance(advance);
  }

  async #pass(to: string, advance: Advance, relays: number): Promise<boolean> {
    const question = { v: 1, type: "advance", n: 0, relays } as const;
    const answer = await this.#context.peers.ask(to, question, JSON.stringify(advance), PATIENCE);
    if (answer === undefined) this.#silent.set(to, true);
    return Boolean(answer);
  }
}
