import type { Card } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { encodeFrame, type FrameOf } from "../../protocol/frames.js";
import { addressOfCard } from "../../protocol/subjects.js";
import type { Usage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import { askKeeper } from "../keeper/ask.js";
import type { Sender } from "../peers.js";
import { Ticker } from "../ticker.js";
import { young } from "../young.js";
import { Stagger } from "./stagger.js";

/** How one try at one agent ended: a packed result or an error. `load` is there if the agent answered. */
export interface Reply {
  outcome: string | ReachError;
  load?: number;
  waited?: number;
  usage?: Usage;
}

export class Exchange {
  readonly card: Card;
  readonly address: string;
  readonly n: number;
  readonly deadline: number;
  readonly reply: Promise<Reply>;
  resolve: (reply: Reply) => void = () => {};
  onChunk: ((packed: string) => void) | undefined;
  chunks = 0;
  /** The batch of the request, and of the latest query. */
  batch = 0;
  queryBatch = 0;
  heardAt: number;
  askedAt: number;
  /** Since when queries have found nobody at the address. */
  absentSince: number | undefined;

  constructor(card: Card, address: string, n: number, now: number, deadline: number) {
    this.card = card;
    this.address = address;
    this.n = n;
    this.heardAt = now;
    this.askedAt = now;
    this.deadline = deadline;
    this.reply = new Promise((resolve) => {
      this.resolve = resolve;
    });
  }
}

/** After this much silence, ask the receiver about the call. */
const ASK_AFTER = 1000;
/** An address that stays empty for this long is not just reconnecting. */
const ABSENCE = 1500;
const MAX_UNCONFIRMED = 128;

/** Single tries in flight. Each ends with the receiver's answer or with what can be known without one. */
export class Exchanges {
  readonly #context: Context;
  #open = new Map<number, Exchange>();
  /** Replies that arrived, by receiver, which it has yet to be told of. */
  readonly #unconfirmed = new Map<string, number[]>();
  readonly #askingKeepers = new Set<string>();
  readonly #ticker = new Ticker(20, (now) => this.#tick(now));
  readonly #stagger: Stagger;
  #count = 0;
  #closedWith: ReachError | undefined;

  constructor(context: Context) {
    this.#context = context;
    const { peers } = context;
    this.#stagger = new Stagger(peers);
    peers.on("task_result", (frame, body, from) => this.#onReply(frame, body, from));
    peers.on("error", (frame, _, from) => this.#onReply(frame, ReachError.fromInfo(frame.error), from));
    peers.on("ack", ({ n }, _, from) => this.#heard(n, from));
    peers.on("chunk", ({ n, index }, body, from) => {
      const exchange = this.#open.get(n);
      // After a gap, keep silent. That leads to a query, whose answer fills it.
      if (exchange?.chunks !== index || !this.#heard(n, from)) return;
      exchange.chunks++;
      exchange.onChunk?.(body);
    });
    peers.bounceListeners.push((batch) => this.#onBounce(batch));
  }

  open(card: Card, now: number, deadline: number): Exchange {
    const exchange = new Exchange(card, addressOfCard(card), ++this.#count, now, deadline);
    this.#open.set(exchange.n, exchange);
    this.#ticker.wake();
    return exchange;
  }

  send(exchange: Exchange, frame: FrameOf<"task_request" | "ping">, body?: string): void {
    if (this.#closedWith) this.abandon(exchange, this.#closedWith);
    else exchange.batch = this.#context.peers.sendEncoded(exchange.address, encodeFrame(frame, body), true);
  }

  /** Stops waiting, and tells the receiver to stop. */
  abandon(exchange: Exchange, error: ReachError): void {
    if (!this.#open.delete(exchange.n)) return;
    this.#context.peers.send(exchange.address, { v: 1, type: "cancel", n: exchange.n });
    exchange.resolve({ outcome: error });
  }

  close(error: ReachError): void {
    this.#closedWith = error;
    for (const exchange of this.#open.values()) this.abandon(exchange, error);
    for (const address of this.#unconfirmed.keys()) this.#confirm(address);
    this.#ticker.stop();
  }

  #heard(n: number, from: Sender): boolean {
    const exchange = this.#open.get(n);
    if (exchange?.address !== from.address) return false;
    exchange.heardAt = performance.now();
    exchange.absentSince = undefined;
    return true;
  }

  #onReply(frame: FrameOf<"task_result" | "error">, outcome: string | ReachError, from: Sender): void {
    const exchange = this.#open.get(frame.n);
    if (exchange?.address !== from.address || exchange.chunks < (frame.chunks ?? 0)) return;
    const reply = { outcome, load: frame.load, waited: frame.waited_ms, usage: frame.usage };
    if (this.#stagger.admits(this.#open.size)) exchange.resolve(reply);
    else this.#stagger.hold(() => exchange.resolve(reply));
    this.#open.delete(frame.n);
    // An answer to a query may be a tombstone, which must stay in case the original is still on its way.
    if (exchange.queryBatch !== 0 && typeof outcome !== "string" && outcome.notStarted) return;
    const unconfirmed = this.#unconfirmed.get(from.address);
    if (!unconfirmed) this.#unconfirmed.set(from.address, [frame.n]);
    else if (unconfirmed.push(frame.n) >= MAX_UNCONFIRMED) this.#confirm(from.address);
  }

  #confirm(address: string): void {
    this.#context.peers.send(address, { v: 1, type: "forget", calls: this.#unconfirmed.get(address) ?? [] });
    this.#unconfirmed.delete(address);
  }

  #onBounce(batch: number): void {
    for (const exchange of this.#open.values()) {
      if (exchange.queryBatch === batch) exchange.absentSince ??= performance.now();
      if (exchange.batch !== batch) continue;
      this.#open.delete(exchange.n);
      const detail = `The agent ${exchange.card.agent_id} is not connected. Start it, or another with this capability.`;
      exchange.resolve({ outcome: new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true }) });
    }
  }

  #tick(now: number): boolean {
    for (const address of this.#unconfirmed.keys()) this.#confirm(address);
    for (const exchange of this.#open.values()) {
      if (now >= exchange.deadline) {
        const detail = `${exchange.card.agent_id} did not answer in time. Raise \`timeout\`, or submit the work as a task.`;
        this.abandon(exchange, new ReachError("TIMEOUT", detail));
      } else if (now - Math.max(exchange.heardAt, exchange.askedAt) >= ASK_AFTER) this.#chase(exchange, now);
    }
    this.#open = young(this.#open);
    return this.#open.size > 0;
  }

  #chase(exchange: Exchange, now: number): void {
    const { broker, peers, router, settings } = this.#context;
    // Time in which we could not listen, because we were cut off or our own event loop was blocked, is not silence.
    const couldListen = broker.connected && now - Math.max(exchange.heardAt, exchange.askedAt) < 2 * ASK_AFTER;
    const unanswered = exchange.queryBatch !== 0 && exchange.askedAt > exchange.heardAt;
    if (!couldListen) {
      exchange.heardAt = now - 1;
      exchange.absentSince = undefined;
    } else if (unanswered) {
      const silence = Math.min(now - exchange.heardAt, broker.connectedFor);
      const absence = Math.min(now - (exchange.absentSince ?? now), silence);
      if (absence >= ABSENCE || silence >= Math.max(settings.lease, 4 * ASK_AFTER)) {
        const detail = `${exchange.card.agent_id} was lost while it had the call, and no one can say how it ended.`;
        return this.abandon(exchange, new ReachError("OUTCOME_UNKNOWN", detail));
      }
      router.suspect(exchange.card);
      void this.#askKeeper(exchange);
    }
    exchange.askedAt = now;
    const { n, chunks, deadline } = exchange;
    const query = encodeFrame({ v: 1, type: "query", n, chunks, remaining_ms: Math.ceil(deadline - now) });
    exchange.queryBatch = peers.sendEncoded(exchange.address, query, true);
  }

  /** A handler that blocks its event loop silences its sidecar, but not its keeper. */
  async #askKeeper({ card, address }: Exchange): Promise<void> {
    if (this.#askingKeepers.has(address)) return;
    this.#askingKeepers.add(address);
    const alive = await askKeeper(this.#context, card, {}, ASK_AFTER);
    this.#askingKeepers.delete(address);
    if (!alive) return;
    for (const exchange of this.#open.values()) {
      if (exchange.address === address && exchange.absentSince === undefined) exchange.heardAt = performance.now();
    }
  }
}
