import { JetStreamApiError } from "@nats-io/jetstream";
import { headers } from "@nats-io/transport-node";
import type { Broker } from "../broker/connection.js";
import { INDEX_PREFIX, IndexFollower } from "../broker/index-follower.js";
import { INDEX_STREAM } from "../broker/layout.js";
import { CONFLICT } from "../broker/writer.js";
import { Catalog } from "../protocol/catalog.js";
import { messageOf, ReachError } from "../protocol/errors.js";
import { type Change, keyOf } from "../protocol/index-entries.js";
import { stringifyJson } from "../protocol/json.js";

const MAX_TRIES = 10;
const WRITES_AT_ONCE = 64;
/** Below this many deletion markers, clearing them is not worth the reload that it costs every follower. */
const MARKERS_KEPT = 2000;

export const isConflict = (error: unknown): boolean => error instanceof JetStreamApiError && CONFLICT.has(error.code);

/** The registry's hold on the index. Every write is compare-and-set, so several registries may share it. */
export class IndexStore {
  readonly catalog = new Catalog();
  readonly #broker: Broker;
  readonly #follower: IndexFollower;
  #lastWritten = 0;

  constructor(broker: Broker, checkEvery: number) {
    this.#broker = broker;
    this.#follower = new IndexFollower(broker, checkEvery, (change) => this.catalog.apply(change));
  }

  /** The sequence of the last change that this registry has seen or made. */
  get seq(): number {
    return Math.max(this.#follower.seq, this.#lastWritten);
  }

  async sync(): Promise<void> {
    this.#lastWritten = 0;
    await this.#follower.sync().catch((error: unknown) => {
      throw unavailable(error);
    });
  }

  /** Stores the changes that `decide` asks for. If another writer got there first, it decides again. */
  async update(decide: (catalog: Catalog) => Change[]): Promise<void> {
    for (let tries = 1; ; tries++) {
      const writes = decide(this.catalog)
        .filter((change) => this.catalog.differs(change))
        .map(({ kind, name, value }) => {
          const key = keyOf(kind, name);
          return { key, text: value ? stringifyJson(value) : "", revision: this.#follower.revisionOf(key) };
        });
      try {
        while (writes.length > 0)
          await Promise.all(writes.splice(0, WRITES_AT_ONCE).map((write) => this.#write(write)));
        return;
      } catch (error) {
        if (!isConflict(error) || tries === MAX_TRIES) throw unavailable(error);
        await this.sync();
      }
    }
  }

  /** Instances with unique ids would otherwise leave their deletion markers in every snapshot for good. */
  async compact(): Promise<void> {
    const markers = this.#follower.deletions();
    if (markers.length < MARKERS_KEPT) return;
    for (const { key, seq } of markers.filter((marker) => marker.seq < this.#follower.seq)) {
      await this.#broker.jsm.streams.purge(INDEX_STREAM, { filter: INDEX_PREFIX + key, seq: seq + 1 });
    }
    await this.sync();
  }

  close(): void {
    this.#follower.close();
  }

  async #write({ key, text, revision }: { key: string; text: string; revision: number }): Promise<void> {
    const operation = headers();
    if (text === "") operation.set("KV-Operation", "DEL");
    const options = { headers: operation, expect: { lastSubjectSequence: revision } };
    const { seq } = await this.#broker.js.publish(INDEX_PREFIX + key, text, options);
    this.#lastWritten = Math.max(this.#lastWritten, seq);
    this.#follower.accept(key, seq, text);
  }
}

function unavailable(error: unknown): ReachError {
  const detail = `The registry cannot use the index: ${messageOf(error)}. Check the broker's storage and quorum, and try again.`;
  return new ReachError("REGISTRY_UNAVAILABLE", detail, { cause: error });
}
