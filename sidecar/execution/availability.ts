import { setTimeout as sleep } from "node:timers/promises";
import type { Card } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import type { Context } from "../context.js";
import type { Link } from "../links/link.js";
import type { Outcome } from "./job.js";

const PROBE_WHILE_UP = 2000;
const PROBE_WHILE_DOWN = 250;
const FAILURES_BEFORE_REST = 5;
const REST = 1000;

/** Whether this sidecar's agent should be given work. */
export class Availability {
  onChange: () => void = () => {};

  readonly #context: Context;
  readonly #card: Card;
  readonly #link: Link;
  #up: boolean;
  #stopping = false;
  #failures = 0;
  #resting = false;
  #probeSoon = new AbortController();

  constructor(context: Context, card: Card, link: Link, up: boolean) {
    this.#context = context;
    this.#card = card;
    this.#link = link;
    this.#up = up;
    // Nearly every change in the mesh is about another agent.
    let rules = "";
    context.directory.onChange(() => {
      const { catalog } = context.directory;
      const before = rules;
      rules = `${catalog.isDrained(this.#card.agent_id)} ${catalog.weightOf(this.#card)}`;
      if (rules !== before) this.onChange();
    });
    if (link.probe) void this.#watch();
  }

  get stopping(): boolean {
    return this.#stopping;
  }

  get status(): Card["status"] {
    if (this.#stopping) return "draining";
    return this.#up ? this.#card.status : "down";
  }

  /** Whether it belongs to its pool's working members. */
  get takesWork(): boolean {
    return this.#context.directory.takesWork({ ...this.#card, status: this.status });
  }

  /** A failing instance fails fast and so would pull the most. It rests, to leave the tasks to its siblings. */
  get resting(): boolean {
    return this.#resting;
  }

  /** Why a call cannot be taken at all. A drained agent still serves a caller that names it. */
  refusal(): ReachError | undefined {
    if (this.#up && !this.#stopping) return undefined;
    const state = this.#stopping ? "is stopping" : "does not answer its sidecar";
    const detail = `The agent ${this.#card.agent_id} ${state}. Start it, or another with this capability.`;
    return new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true });
  }

  observe(outcome: Outcome): void {
    if (!(outcome instanceof ReachError)) this.#failures = 0;
    else if (outcome.code === "AGENT_UNAVAILABLE" && outcome.notStarted && this.#link.probe) {
      this.#setUp(false);
      this.#probeSoon.abort();
    } else if (outcome.retryable && outcome.code !== "PREEMPTED" && ++this.#failures >= FAILURES_BEFORE_REST)
      this.#rest();
  }

  stop(): void {
    this.#stopping = true;
    this.#probeSoon.abort();
    this.onChange();
  }

  #rest(): void {
    if (this.#resting || this.#context.directory.poolSize(this.#card.pool) < 2) return;
    this.#resting = true;
    this.onChange();
    setTimeout(() => {
      this.#resting = false;
      this.onChange();
    }, REST).unref();
  }

  async #watch(): Promise<void> {
    for (let misses = 0; !this.#stopping; ) {
      this.#probeSoon = new AbortController();
      const period = this.#up && misses === 0 ? PROBE_WHILE_UP : PROBE_WHILE_DOWN;
      const due = await sleep(period, true, { signal: this.#probeSoon.signal }).catch(() => false);
      if (!due) continue;
      misses = (await this.#link.probe?.().catch(() => false)) ? 0 : misses + 1;
      // One missed probe may only mean that the agent is busy.
      if (misses !== 1) this.#setUp(misses === 0);
    }
  }

  #setUp(up: boolean): void {
    if (up === this.#up) return;
    this.#up = up;
    if (up) this.#context.log.info("The agent answers again");
    else this.#context.log.warn("The agent does not answer, so it takes no work until it does");
    this.onChange();
  }
}
