import type { ObjectStore } from "@nats-io/obj";
import { ReachError } from "../protocol/errors.js";
import { isBlob, Payload } from "../protocol/payload.js";
import type { Broker } from "./connection.js";
import { BLOB_BUCKET } from "./layout.js";
import { randomId } from "./random-id.js";
import { patiently } from "./stream-reader.js";

/** Packs a payload into one line of a frame or record: the payload itself or, if it is large, `@<object name>`. */
export class Blobs {
  readonly #broker: Broker;
  readonly #maxMessage: number;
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
    return payload.line.length <= limit ? payload.line : this.#put(payload, taskId ? `task.${taskId}` : "call");
  }

  unpack(packed: string): Payload | Promise<Payload> {
    return isBlob(packed) ? this.#get(packed.slice(1)) : Payload.fromLine(packed);
  }

  /** The registry's cleaning catches what this misses. */
  discard(packed: string): void {
    if (!isBlob(packed)) return;
    this.store()
      .then((store) => store.delete(packed.slice(1)))
      .catch(() => undefined);
  }

  async store(): Promise<ObjectStore> {
    const { Objm } = await import("@nats-io/obj");
    this.#store ??= await new Objm(this.#broker.js).open(BLOB_BUCKET, false);
    return this.#store;
  }

  async #put(payload: Payload, owner: string): Promise<string> {
    const name = `${owner}.${randomId(16)}`;
    const meta = { name, options: { max_chunk_size: this.#maxMessage - 4096 } };
    await patiently(this.#broker, async () => (await this.store()).putBlob(meta, Buffer.from(payload.line)));
    return `@${name}`;
  }

  async #get(name: string): Promise<Payload> {
    const bytes = await patiently(this.#broker, async () => (await this.store()).getBlob(name));
    if (!bytes) throw new ReachError("NOT_FOUND", "A large payload is no longer in the object store. Send it again.");
    return Payload.fromLine(new TextDecoder().decode(bytes));
  }
}
