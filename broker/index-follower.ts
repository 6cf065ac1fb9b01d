// A KV watch costs the server a consumer for each follower and can go silent for minutes. So a follower reads a
// snapshot, listens to the bucket's republished changes, and uses their sequence numbers to notice what it missed.
import { setTimeout as sleep } from "node:timers/promises";
import type { Msg, Subscription } from "@nats-io/transport-node";
import { LRUCache } from "lru-cache";
import { type Change, type Entry, parseEntry } from "../protocol/index-entries.js";
import { subjects } from "../protocol/subjects.js";
import type { Broker } from "./connection.js";
import { INDEX_BUCKET, INDEX_STREAM } from "./layout.js";
import { readPage } from "./stream-reader.js";

export const INDEX_PREFIX = `$KV.${INDEX_BUCKET}.`;
const CHANGES_PREFIX = subjects.index("");

interface Stored {
  key: string;
  seq: number;
  text: string;
  /** Undefined for a deletion. */
  entry: Entry | undefined;
}

/**
 * Followers in one process share what they parse, so hosting many sidecars does not multiply the index. By key, so
 * that a change or a deletion lets the old entry go.
 */
const parsed = new LRUCache<string, Stored>({ maxSize: 16_000_000, sizeCalculation: ({ text }) => text.length + 100 });

function toStored(key: string, seq: number, text: string): Stored {
  const cached = parsed.get(key);
  if (cached?.seq === seq && cached.text === text) return cached;
  const stored = { key, seq, text, entry: parseEntry(key, text) };
  if (text === "") parsed.delete(key);
  else parsed.set(key, stored);
  return stored;
}

export class IndexFollower {
  readonly #broker: Broker;
  readonly #apply: (change: Change) => void;
  readonly #subscription: Subscription;
  readonly #timer: NodeJS.Timeout;
  readonly #stored = new Map<string, Stored>();
  #seq = 0;
  #created: string | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #waiting: Promise<void> | undefined;

  /** Call `sync` for the first snapshot. */
  constructor(broker: Broker, checkEvery: number, apply: (change: Change) => void) {
    this.#broker = broker;
    this.#apply = apply;
    this.#subscription = broker.listen(subjects.index(">"), (message) => this.#follow(message));
    this.#timer = setInterval(this.check, checkEvery * (1 + Math.random() / 4)).unref();
    broker.on("reconnect", this.check);
  }

  /** Every change up to this one has been applied. */
  get seq(): number {
    return this.#seq;
  }

  /** The sequence of a key's last write, or 0. */
  revisionOf(key: string): number {
    return this.#stored.get(key)?.seq ?? 0;
  }

  /** Keys whose last write is a deletion. */
  deletions(): { key: string; seq: number }[] {
    return [...this.#stored.values()].filter(({ text }) => text === "");
  }

  /** Takes a write that is known to be stored, unless a later one has been seen. */
  accept(key: string, seq: number, text: string): void {
    if (seq > this.revisionOf(key)) this.#replace(key, toStored(key, seq, text));
  }

  /** Resolves once everything that was stored before the call has been applied. */
  sync(): Promise<void> {
    this.#waiting ??= this.#running.then(() => {
      this.#waiting = undefined;
      return this.#catchUp();
    });
    this.#running = this.#waiting.catch(() => undefined);
    return this.#waiting;
  }

  /** Syncs in the background. While the bucket cannot be read, what was last known stays in force. */
  readonly check = (): void => {
    if (this.#broker.connected) this.sync().catch(() => undefined);
  };

  close(): void {
    clearInterval(this.#timer);
    this.#broker.off("reconnect", this.check);
    this.#subscription.unsubscribe();
  }

  #follow(message: Msg): void {
    const seq = Number(message.headers?.get("Nats-Sequence"));
    if (!(seq > 0)) return;
    this.accept(message.subject.slice(CHANGES_PREFIX.length), seq, message.string());
    if (seq === this.#seq + 1) this.#seq = seq;
    else this.check();
  }

  #replace(key: string, stored: Stored | undefined): void {
    const before = this.#stored.get(key);
    if (stored) this.#stored.set(key, stored);
    else this.#stored.delete(key);
    if (stored?.text === before?.text) return;
    if (stored?.entry) this.#apply(stored.entry);
    else if (before?.entry) this.#apply({ kind: before.entry.kind, name: before.entry.name });
  }

  async #catchUp(): Promise<void> {
    const seqBefore = this.#seq;
    const { created, state } = await this.#broker.jsm.streams.info(INDEX_STREAM);
    const last = state.last_seq;
    const isOtherBucket = this.#created !== undefined && (created !== this.#created || last < seqBefore);
    if (isOtherBucket) await this.#reload(last);
    else if (this.#seq < last) {
      for (const { key, seq, text } of await this.#read(this.#seq + 1, last)) this.accept(key, seq, text);
      this.#seq = Math.max(this.#seq, last);
    }
    this.#created = created;
    // A purge is not republished. It shows only in the count.
    if (this.#seq === last && this.#stored.size !== state.messages) await this.#reload(last);
  }

  /** Replaces everything in one step, so that no rule is missing for a moment. */
  async #reload(last: number): Promise<void> {
    const fresh = new Map((await this.#read(1, last)).map((stored) => [stored.key, stored]));
    for (const key of new Set([...this.#stored.keys(), ...fresh.keys()])) this.#replace(key, fresh.get(key));
    this.#seq = last;
    // That may have undone a change that arrived during the read.
    for (const { key, seq, text } of await this.#read(last + 1, 0)) this.accept(key, seq, text);
  }

  /** Reads from `first` to the end. A replica that has not yet reached `last` is asked again. */
  async #read(first: number, last: number): Promise<Stored[]> {
    const found: Stored[] = [];
    for (let next = first, tries = 0; ; ) {
      const batch = await readPage(this.#broker, INDEX_STREAM, next);
      for (const m of batch) found.push(toStored(m.subject.slice(INDEX_PREFIX.length), m.seq, m.string()));
      const end = batch.at(-1);
      if (end) next = end.seq + 1;
      if (end?.pending) continue;
      if (next > last || ++tries > 3) return found;
      await sleep(20 * tries);
    }
  }
}
