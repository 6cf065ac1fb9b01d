import { setTimeout as sleep } from "node:timers/promises";
import type { Settings } from "../protocol/settings.js";
import type { Broker } from "./connection.js";
import type { Logger } from "./log.js";
import { type Line, StreamCursor } from "./stream-cursor.js";
import { patiently, readPages } from "./stream-reader.js";

export interface FollowerContext {
  broker: Broker;
  settings: Settings;
  log: Logger;
}

/** What is built from a stream, and can be built again. */
export interface View {
  take(page: Line[]): void;
  /** The messages before this sequence are gone. */
  trim(firstSeq: number): void;
  clear(): void;
}

const LOOK_EVERY = 500;
/** More messages than this are worth a consumer. */
const FAR = 500;
/** While the stream grows, the background rests this many times as long as it reads, and leaves the machine to the work. */
const REST_RATIO = 4;
/** Growth of fewer messages than this in a second does not count. */
const QUIET_RATE = 2000;

/** Keeps a view up with a stream. A reader catches it up at full speed; the background only saves the reader time. */
export class Follower {
  readonly #context: FollowerContext;
  readonly #stream: string;
  readonly #subject: string;
  readonly #view: View;
  #seq = 0;
  #created = "";
  #cursor: StreamCursor | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #waiting: Promise<void> | undefined;

  constructor(context: FollowerContext, stream: string, subject: string, view: View) {
    this.#context = context;
    this.#stream = stream;
    this.#subject = subject;
    this.#view = view;
  }

  /** Resolves once the view holds all that was stored before the call. Readers that wait together share one pass. */
  catchUp(): Promise<void> {
    this.#waiting ??= this.#inTurn(async () => {
      this.#waiting = undefined;
      await this.#read(await this.#look(), Infinity);
    });
    return this.#waiting;
  }

  /** Calls `onWarm` once, when the view has first caught up. */
  async follow(closed: AbortSignal, onWarm: () => void): Promise<void> {
    const { log } = this.#context;
    await this.catchUp().catch(() => undefined);
    if (!closed.aborted) onWarm();
    let seen = { seq: Infinity, at: 0 };
    while (!closed.aborted) {
      const rest = await this.#inTurn(async () => {
        const last = await this.#look();
        const at = performance.now();
        const busy = ((last - seen.seq) * 1000) / (at - seen.at) > QUIET_RATE;
        seen = { seq: last, at };
        const done = await this.#read(last, at + 50);
        const pause = busy ? (performance.now() - at) * REST_RATIO : 0;
        return done ? Math.max(pause, LOOK_EVERY) : pause;
      }).catch((error: unknown) => {
        log.debug({ err: error }, `Could not follow ${this.#stream}`);
        return LOOK_EVERY;
      });
      await sleep(rest, undefined, { signal: closed, ref: false }).catch(() => undefined);
    }
  }

  #inTurn<Result>(step: () => Promise<Result>): Promise<Result> {
    const turn = this.#turn.then(step, step);
    this.#turn = turn;
    return turn;
  }

  /** Returns the stream's last sequence. */
  async #look(): Promise<number> {
    const { broker } = this.#context;
    const { created, state } = await patiently(broker, () => broker.jsm.streams.info(this.#stream));
    // A stream that does not wait for the disk can come back shorter after a crash.
    if (created !== this.#created || state.last_seq < this.#seq) {
      this.#created = created;
      this.#seq = 0;
      this.#cursor = undefined;
      this.#view.clear();
    }
    this.#view.trim(state.first_seq);
    return state.last_seq;
  }

  /** Returns false if the deadline left some of it unread. */
  async #read(last: number, deadline: number): Promise<boolean> {
    if (last - this.#seq > FAR) await this.#readFar(last, deadline);
    if (this.#seq >= last) return true;
    if (performance.now() > deadline) return false;
    // A consumer learns of the newest messages a moment late, so the end is always read directly.
    for await (const page of readPages(this.#context.broker, this.#stream, this.#subject, this.#seq)) {
      this.#view.take(page);
      this.#seq = page.at(-1)?.seq ?? this.#seq;
      if (this.#seq >= last) return true;
      if (performance.now() > deadline) return false;
    }
    // The rest was on other subjects, unless the replica that answered was behind.
    if (this.#context.settings.replicas === 1) this.#seq = last;
    return true;
  }

  /** Gets as far as it can. A consumer needs more of the broker than a direct read does, so failing is no error. */
  async #readFar(last: number, deadline: number): Promise<void> {
    const { broker, log } = this.#context;
    try {
      let cursor = this.#cursor;
      if (!cursor || cursor.stale || this.#seq - cursor.seq > FAR) {
        cursor = await StreamCursor.open(broker, this.#stream, this.#subject, this.#seq);
        this.#cursor = cursor;
      }
      do {
        const page = await cursor.next();
        if (page.length === 0) return;
        this.#view.take(page.filter(({ seq }) => seq > this.#seq));
        this.#seq = Math.max(this.#seq, cursor.seq);
      } while (this.#seq < last && performance.now() < deadline);
    } catch (error) {
      this.#cursor = undefined;
      log.debug({ err: error }, `Could not read ${this.#stream} through a consumer`);
    }
  }
}
