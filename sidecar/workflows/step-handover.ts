import { isBlob } from "../../protocol/payload.js";
import { addressOfCard } from "../../protocol/subjects.js";
import type { Outcome, Task } from "../../protocol/task.js";
import { QuickPools } from "../tasks/quick-pools.js";
import { Ticker } from "../ticker.js";
import { young } from "../young.js";
import type { RunParts } from "./runs.js";
import type { Dispatch } from "./steps.js";

/** The turn waits for the agent's answer, so it must come at once. */
const ANSWER_PATIENCE = 100;
/** A step's recorded time includes a write or two, so this only picks the pools that are worth an offer. */
const WORTH_AN_OFFER = 50;

/** A step that an agent is ready to run as soon as `task`, its claim, is stored. */
export interface Claimed {
  task: Task;
  owner: string;
  /** Tells the agent the claim's sequence, or that it was not stored. */
  settle(seq: number | undefined): void;
}

interface Offer {
  task: Task;
  until: number;
  stored: Promise<number | undefined>;
  answer(claim: Task | undefined): void;
}

/**
 * Offers a quick step to its agent before the turn is stored. The agent's claim then goes into the turn's commit, and
 * its result into the next, so a step needs no queue entry, no chore and no commit of its own.
 */
export class StepHandover {
  readonly #parts: RunParts;
  readonly #pools: QuickPools;
  #offers = new Map<string, Offer>();
  readonly #ticker = new Ticker(25, (now) => {
    for (const offer of this.#offers.values()) if (now > offer.until) offer.answer(undefined);
    this.#offers = young(this.#offers);
    return this.#offers.size > 0;
  });

  constructor(parts: RunParts) {
    this.#parts = parts;
    this.#pools = new QuickPools(parts.services.backlog);
    const { peers } = parts.context;
    peers.on("step_declined", ({ id }) => this.#offers.get(id)?.answer(undefined));
    peers.serve("step_claim", async ({ task }) => {
      const offer = this.#offers.get(task.work.message_id);
      // A turn that is decided again offers the same id under a new span.
      if (offer?.task.work.span_id !== task.work.span_id) return "";
      offer.answer(task);
      return String((await offer.stored) ?? "");
    });
  }

  /** An agent that took an offer has said that it is quick, however slow the writes were. */
  learn({ pool, run_ms }: Outcome, handed: boolean): void {
    if (pool && run_ms !== undefined) this.#pools.learn(pool, handed || run_ms < WORTH_AN_OFFER);
  }

  /** Undefined, at once or in the end, if the step must be queued. */
  offer({ task, body, place }: Dispatch): Promise<Claimed | undefined> | undefined {
    const { context, chores } = this.#parts;
    const card = place?.route?.card;
    if (!card || !task || body === undefined || !this.#pools.suits(task)) return undefined;
    // What needs a read before it starts, or a chore when it ends, gains nothing.
    const { ancestors, budgets, message_id: id } = task.work;
    if (isBlob(body) || ancestors || budgets || task.input_hash || task.terms?.callback) return undefined;
    if (!chores.taking || this.#offers.has(id)) return undefined;

    const owner = addressOfCard(card);
    context.store.onCreate(task);
    context.peers.send(owner, { v: 1, type: "step_offer", task }, body);
    this.#ticker.wake();
    return new Promise((resolve) => {
      let tell: (seq: number | undefined) => void = () => {};
      const stored = new Promise<number | undefined>((resolveStored) => {
        tell = resolveStored;
      });
      const settle = (seq: number | undefined) => {
        this.#offers.delete(id);
        tell(seq);
      };
      const answer = (claim: Task | undefined) => {
        if (offer.until === Infinity) return;
        offer.until = Infinity;
        // Our own `work` is the one that has a span open.
        if (claim) return resolve({ task: { ...claim, work: task.work }, owner, settle });
        this.#pools.coolOff(task);
        settle(undefined);
        resolve(undefined);
      };
      const offer: Offer = { task, until: performance.now() + ANSWER_PATIENCE, stored, answer };
      this.#offers.set(id, offer);
    });
  }
}
