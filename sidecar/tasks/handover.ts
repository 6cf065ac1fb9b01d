import type { StoredTask } from "../../broker/task-store.js";
import type { Card } from "../../protocol/card.js";
import { HANDOVER_PATIENCE } from "../../protocol/handover.js";
import { addressOfCard } from "../../protocol/subjects.js";
import type { Task } from "../../protocol/task.js";
import type { Context } from "../context.js";
import { Ticker } from "../ticker.js";
import { young } from "../young.js";
import type { Backlog } from "./backlog.js";
import { QuickPools } from "./quick-pools.js";
import type { Watch } from "./watch.js";

/** `finished`: the task and its outcome are stored. `declined`: nothing was. Otherwise the record must say. */
type Answer = "finished" | "declined" | "unclear" | "silent";

/**
 * For work that takes less time than queueing it does, the submitter hands the task to an agent, whose claim is the
 * task's first record. That halves the writes. Until it has an outcome such a task has no queue entry to bring it back,
 * so it is not accepted yet: the submitter stands by, and queues it if the outcome is not prompt.
 */
export class Handover {
  readonly #context: Context;
  #open = new Map<string, { task: Task; until: number; resolve: (answer: Answer) => void }>();
  readonly #pools: QuickPools;
  readonly #ticker = new Ticker(25, (now) => {
    for (const [id, { until }] of this.#open) if (now > until) this.#settle(id, "silent");
    this.#open = young(this.#open);
    return this.#open.size > 0;
  });

  constructor(context: Context, watch: Watch, backlog: Backlog) {
    this.#context = context;
    this.#pools = new QuickPools(backlog);
    context.peers.on("task_declined", ({ id }) => this.#settle(id, "declined"));
    watch.onEnded = ({ id, span_id, ok, quick }, pool) => {
      if (pool) this.#pools.learn(pool, quick === true);
      // Another submission of the same key may have been stored first.
      this.#settle(id, ok && span_id === this.#open.get(id)?.task.work.span_id ? "finished" : "unclear");
    };
  }

  suits(task: Task): boolean {
    return this.#pools.suits(task) && !this.#open.has(task.work.message_id);
  }

  /** Resolves with the task's latest record if the agent stored one, and "finished" if that needed no read. */
  async offer(card: Card, task: Task, input: string): Promise<"finished" | StoredTask | undefined> {
    const { peers, store, router } = this.#context;
    const id = task.work.message_id;
    store.onCreate(task);
    peers.send(addressOfCard(card), { v: 1, type: "task_offer", task }, input);
    this.#ticker.wake();
    const answer = await new Promise<Answer>((resolve) => {
      this.#open.set(id, { task, until: performance.now() + HANDOVER_PATIENCE, resolve });
    });
    if (answer === "finished") return answer;
    if (answer === "silent") router.suspect(card);
    return answer === "declined" ? undefined : store.peek(id);
  }

  #settle(id: string, answer: Answer): void {
    const offer = this.#open.get(id);
    if (!offer) return;
    this.#open.delete(id);
    if (answer === "declined" || answer === "silent") this.#pools.coolOff(offer.task);
    offer.resolve(answer);
  }
}
