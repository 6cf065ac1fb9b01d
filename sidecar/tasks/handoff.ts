import type { StoredTask } from "../../broker/task-store.js";
import type { Card } from "../../protocol/card.js";
import { addressOfCard } from "../../protocol/subjects.js";
import type { Task } from "../../protocol/task.js";
import type { Context } from "../context.js";
import { Ticker } from "../ticker.js";
import { young } from "../young.js";
import type { Watch } from "./watch.js";

/** `finished`: the task and its outcome are stored. `declined`: nothing was. Otherwise the record must say. */
type Answer = "finished" | "declined" | "unclear" | "silent";

/** How long an agent may keep a handed task waiting for a slot, and how long its submitter waits for the outcome. */
export const HANDOFF_WAIT = 200;
const PATIENCE = 350;
/** Behind more work than this, a handed task would only wait to be declined. */
export const MAX_HANDED = 512;
/** After an offer that came to nothing, the pool's tasks go straight to its queue for this long. */
const COOL_OFF = 1000;

/**
 * For work that takes less time than queueing it does, the submitter hands the task to an agent, whose claim is the
 * task's first record. That halves the writes. Until it has an outcome such a task has no queue entry to bring it back,
 * so it is not accepted yet: the submitter stands by, and queues it if the outcome is not prompt.
 */
export class Handoff {
  readonly #context: Context;
  #open = new Map<string, { task: Task; until: number; resolve: (answer: Answer) => void }>();
  /** Pools whose agents have said that their work is quick, each with the time until which it is left alone. */
  readonly #quickPools = new Map<string, number>();
  readonly #ticker = new Ticker(25, (now) => {
    for (const [id, { until }] of this.#open) if (now > until) this.#settle(id, "silent");
    this.#open = young(this.#open);
    return this.#open.size > 0;
  });

  constructor(context: Context, watch: Watch) {
    this.#context = context;
    context.peers.on("task_declined", ({ id }) => this.#settle(id, "declined"));
    watch.onEnded = ({ id, span_id, ok, quick }, pool) => {
      if (pool && !quick) this.#quickPools.delete(pool);
      else if (pool && !this.#quickPools.has(pool)) this.#quickPools.set(pool, 0);
      // Another submission of the same key may have been stored first.
      this.#settle(id, ok && span_id === this.#open.get(id)?.task.work.span_id ? "finished" : "unclear");
    };
  }

  suits({ pool = "", state, work }: Task): boolean {
    const quietUntil = this.#quickPools.get(pool);
    if (quietUntil === undefined || state !== "routing" || this.#open.has(work.message_id)) return false;
    return performance.now() >= quietUntil;
  }

  /** Resolves with the task's latest record if the agent stored one, and "finished" if that needed no read. */
  async offer(card: Card, task: Task, input: string): Promise<"finished" | StoredTask | undefined> {
    const { peers, store, router } = this.#context;
    const id = task.work.message_id;
    peers.send(addressOfCard(card), { v: 1, type: "task_offer", task }, input);
    this.#ticker.wake();
    const answer = await new Promise<Answer>((resolve) => {
      this.#open.set(id, { task, until: performance.now() + PATIENCE, resolve });
    });
    if (answer === "finished") return answer;
    if (answer === "silent") router.suspect(card);
    return answer === "declined" ? undefined : store.peek(id);
  }

  #settle(id: string, answer: Answer): void {
    const offer = this.#open.get(id);
    if (!offer) return;
    this.#open.delete(id);
    const coolOff = answer === "declined" || answer === "silent";
    const { pool = "" } = offer.task;
    if (coolOff && this.#quickPools.has(pool)) this.#quickPools.set(pool, performance.now() + COOL_OFF);
    offer.resolve(answer);
  }
}
