import type { ObjectInfo, ObjectStore } from "@nats-io/obj";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { ReachError } from "../protocol/errors.js";
import { isBlob, Payload } from "../protocol/payload.js";
import type { Broker } from "./connection.js";
import { BLOB_BUCKET, BLOB_STREAM } from "./layout.js";
import { randomId } from "./random-id.js";
import { patiently, readMessage, readPages } from "./stream-reader.js";

const TASK_OWNER = "task.";

const chunksOf = ({ nuid }: Pick<ObjectInfo, "nuid">): string => `$O.${BLOB_BUCKET}.C.${nuid}`;
const metaOf = (encodedName: string): string => `$O.${BLOB_BUCKET}.M.${encodedName}`;

const metaSchema = z.object({ name: z.string(), nuid: z.string() });
type Listed = z.output<typeof metaSchema> & { storedAt: number };

/** Packs a payload into one line of a frame or record: the payload itself or, if it is large, `@<object name>`. */
export class Blobs {
  readonly #broker: Broker;
  readonly #maxMessage: number;
  /** Each state of a task shows its question, answer and result again, and an object never changes. */
  #recent: LRUCache<string, string> | undefined;
  #store: ObjectStore | undefined;

  constructor(broker: Broker) {
    this.#broker = broker;
    this.#maxMessage = broker.nc.info?.max_payload ?? 1024 * 1024;
  }

  /** In UTF-16 units, of up to three bytes each, leaving room for the envelope. */
  get inlineLimit(): number {
    return this.#maxMessage / 8;
  }

  /** The object lives as long as the task `taskId`. Without one it belongs to a call, and its caller discards it. */
  pack(payload: Payload, taskId?: string, limit = this.inlineLimit): string | Promise<string> {
    return payload.line.length <= limit ? payload.line : this.#put(payload, taskId ? TASK_OWNER + taskId : "call");
  }

  unpack(packed: string): Payload | Promise<Payload> {
    return isBlob(packed) ? this.#get(packed.slice(1)) : Payload.fromLine(packed);
  }

  /** The registry's cleaning catches what this misses. */
  discard(packed: string): void {
    if (isBlob(packed)) this.remove(packed.slice(1)).catch(() => undefined);
  }

  /** False if it was not there. The store's own `delete` leaves a marker for each object, for ever. */
  async remove(name: string): Promise<boolean> {
    const { Base64UrlPaddedCodec } = await import("@nats-io/obj");
    const info = await (await this.store()).info(name);
    if (!info) return false;
    const { streams } = this.#broker.jsm;
    await streams.purge(BLOB_STREAM, { filter: chunksOf(info) });
    await streams.purge(BLOB_STREAM, { filter: metaOf(Base64UrlPaddedCodec.encode(name)) });
    return true;
  }

  /** The store's own `list` stalls for 30 s if an object is removed meanwhile, and its times are the uploaders'. */
  async list(): Promise<Listed[]> {
    const objects: Listed[] = [];
    for await (const page of readPages(this.#broker, BLOB_STREAM, metaOf("*"), 0)) {
      for (const meta of page) objects.push({ ...metaSchema.parse(meta.json()), storedAt: meta.time.getTime() });
    }
    return objects;
  }

  /** An upload whose process died has chunks and no name, so no listing shows it. */
  async removeUnfinished(before: number): Promise<number> {
    const { streams } = this.#broker.jsm;
    const { state } = await streams.info(BLOB_STREAM, { subjects_filter: chunksOf({ nuid: "*" }) });
    const named = new Set((await this.list()).map(chunksOf));
    let removed = 0;
    for (const filter of Object.keys(state.subjects ?? {})) {
      const last = named.has(filter)
        ? undefined
        : await readMessage(this.#broker, BLOB_STREAM, { last_by_subj: filter });
      if (!last || last.time.getTime() >= before) continue;
      await streams.purge(BLOB_STREAM, { filter });
      removed++;
    }
    return removed;
  }

  async store(): Promise<ObjectStore> {
    const { Objm, setSha256Backend } = await import("@nats-io/obj");
    // The default is written in JavaScript.
    setSha256Backend("native");
    this.#store ??= await new Objm(this.#broker.js).open(BLOB_BUCKET, false);
    return this.#store;
  }

  async #put(payload: Payload, owner: string): Promise<string> {
    const name = `${owner}.${randomId(16)}`;
    const meta = { name, options: { max_chunk_size: this.#maxMessage - 4096 } };
    await patiently(this.#broker, async () => (await this.store()).putBlob(meta, Buffer.from(payload.line)));
    this.#keep(name, payload.line);
    return `@${name}`;
  }

  async #get(name: string): Promise<Payload> {
    const line = this.#recent?.get(name) ?? (await patiently(this.#broker, () => this.#read(name))).toString();
    this.#keep(name, line);
    return Payload.fromLine(line);
  }

  /** The store's own `get` makes a consumer for each read and leaves it behind, and a stream allows only so many. */
  async #read(name: string): Promise<Buffer> {
    const info = await (await this.store()).info(name);
    if (!info) {
      throw new ReachError("NOT_FOUND", "A large payload is no longer in the object store. Send it again.");
    }
    const chunks: Uint8Array[] = [];
    for await (const page of readPages(this.#broker, BLOB_STREAM, chunksOf(info), 0)) {
      for (const { data } of page) chunks.push(data);
    }
    if (chunks.length !== info.chunks) throw new Error("a replica does not have all of a large payload yet");
    return Buffer.concat(chunks);
  }

  #keep(name: string, line: string): void {
    if (!name.startsWith(TASK_OWNER)) return;
    this.#recent ??= new LRUCache({
      maxSize: 16 * 1024 * 1024,
      sizeCalculation: ({ length }) => length,
      ttl: 5000,
      ttlAutopurge: true,
    });
    this.#recent.set(name, line);
  }
}
