import { errors, headers, type Msg, type NatsConnection } from "@nats-io/transport-node";
import type { z } from "zod";
import type { Sides } from "../../broker/federation/leaf-node.js";
import { randomId } from "../../broker/random-id.js";
import {
  BRIDGE_VERBS,
  decodeMessage,
  encodeMessage,
  FOLLOW_HOLD,
  type Message,
  type ReplyOf,
  type RequestOf,
  type Verb,
} from "../../protocol/bridge.js";
import { ReachError } from "../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES, type Payload, payloadTooLarge } from "../../protocol/payload.js";

/** A longer message is a parcel, which its receiver fetches a page at a time, so that it cannot choke the link. */
const PAGE = 256 * 1024;
const PARCEL_HEADER = "Reach-Parcel";
const MAX_PARCEL = 2 * MAX_PAYLOAD_BYTES;
const PATIENCE = FOLLOW_HOLD + 10_000;
/** A link that is slower than this many bytes a millisecond counts as lost. */
const SLOWEST = 100;
/** What a peer can make this side hold at once. */
const MAX_REQUESTS = 4096;
const MAX_HELD_BYTES = 2 * MAX_PARCEL;

/** No answer came. Unless `unsent`, the request may have arrived. */
export class LinkLost extends Error {
  readonly unsent: boolean;

  constructor(unsent: boolean) {
    super("The link to the other mesh is down.");
    this.unsent = unsent;
  }
}

export type Handlers = {
  [V in Verb]: (request: RequestOf<V>, input: Payload | undefined) => Promise<Message<ReplyOf<V>>>;
};

const busy = () =>
  new ReachError("BUSY", "The bridge has too much in hand. Try again shortly.", {
    notStarted: true,
    retryAfterMs: 500,
  });

/** Requests and replies of any size between two bridges. */
export class Channel {
  /** On `performance.now()`. */
  heardAt = 0;
  readonly #nc: NatsConnection;
  readonly #sides: Sides;
  readonly #parcels = new Map<string, { bytes: Buffer; expiry: NodeJS.Timeout }>();
  readonly #waiting = new Set<(error: LinkLost) => void>();
  #requests = 0;
  #heldBytes = 0;

  constructor(nc: NatsConnection, sides: Sides) {
    this.#nc = nc;
    this.#sides = sides;
    this.#listen("page.*.*", (request) => {
      const [name = "", offset] = request.subject.split(".").slice(-2);
      const [parcel, from] = [this.#parcels.get(name), Number(offset)];
      parcel?.expiry.refresh();
      if (parcel && from + PAGE >= parcel.bytes.length) this.#drop(name);
      request.respond(parcel?.bytes.subarray(from, from + PAGE));
    });
  }

  serve(handlers: Handlers): void {
    for (const verb of Object.keys(handlers) as Verb[]) {
      this.#listen(verb, async (request) => {
        const reply = await this.#handle(verb, handlers[verb], request).catch((error: unknown) =>
          error instanceof LinkLost ? undefined : ReachError.from(error),
        );
        if (!reply || this.#nc.isClosed()) return;
        const { data, fields } = this.#wrap(encodeMessage(reply));
        request.respond(data, { headers: fields });
      });
    }
  }

  /** Rejects with the other side's error, or with LinkLost. */
  async ask<V extends Verb>(verb: V, body: RequestOf<V>, input?: Payload, ms = PATIENCE): Promise<Message<ReplyOf<V>>> {
    const bytes = encodeMessage({ body, payloads: input ? [input] : [] });
    const { data, fields, name } = this.#wrap(bytes);
    try {
      const reply = await this.#request(verb, data, ms + Math.ceil(bytes.length / SLOWEST), fields);
      const schema: z.ZodType = BRIDGE_VERBS[verb][1];
      return decodeMessage(schema, await this.#unwrap(reply)) as Message<ReplyOf<V>>;
    } finally {
      if (name) this.#drop(name);
    }
  }

  /** The link has gone, so no answer that is still due will come. */
  abandonRequests(): void {
    for (const reject of this.#waiting) reject(new LinkLost(false));
  }

  #listen(tail: string, listener: (request: Msg) => unknown): void {
    this.#nc.subscribe(`${this.#sides.own}.${tail}`, {
      callback: (error, request) => {
        if (error || !request.reply?.startsWith(`${this.#sides.other}.reply.`)) return;
        this.heardAt = performance.now();
        // Only a reply that cannot be sent is left to fail here, and its asker tries again.
        (async () => listener(request))().catch(() => undefined);
      },
    });
  }

  async #handle<V extends Verb>(verb: V, handler: Handlers[V], request: Msg): Promise<Message<unknown>> {
    const { length } = parcelOf(request);
    if (this.#requests >= MAX_REQUESTS || this.#heldBytes + length > MAX_HELD_BYTES) throw busy();
    this.#requests++;
    this.#heldBytes += length;
    try {
      const schema: z.ZodType = BRIDGE_VERBS[verb][0];
      const { body, payloads } = decodeMessage(schema, await this.#unwrap(request));
      return await handler(body as RequestOf<V>, payloads[0]);
    } finally {
      this.#requests--;
      this.#heldBytes -= length;
    }
  }

  #request(tail: string, data: Uint8Array | undefined, timeout: number, fields?: Msg["headers"]): Promise<Msg> {
    return new Promise<Msg>((resolve, reject) => {
      this.#waiting.add(reject);
      this.#nc
        .request(`${this.#sides.other}.${tail}`, data, { timeout, headers: fields })
        .then((reply) => {
          this.heardAt = performance.now();
          resolve(reply);
        })
        .catch((error: unknown) => reject(new LinkLost(error instanceof errors.RequestError && error.isNoResponders())))
        .finally(() => this.#waiting.delete(reject));
    });
  }

  #wrap(bytes: Buffer): { data?: Buffer; fields?: Msg["headers"]; name?: string } {
    if (bytes.length <= PAGE) return { data: bytes };
    const name = randomId();
    this.#parcels.set(name, { bytes, expiry: setTimeout(() => this.#drop(name), PATIENCE).unref() });
    const fields = headers();
    fields.set(PARCEL_HEADER, `${name} ${bytes.length}`);
    return { fields, name };
  }

  async #unwrap(message: Msg): Promise<Buffer> {
    const { name, length } = parcelOf(message);
    if (!name) return Buffer.from(message.data);
    const pages: Uint8Array[] = [];
    for (let from = 0; from < length; from += PAGE) {
      // The message that announced the parcel was sent, whatever becomes of this one.
      const page = await this.#request(`page.${name}.${from}`, undefined, PATIENCE).catch(() => undefined);
      if (page?.data.length !== Math.min(PAGE, length - from)) throw new LinkLost(false);
      pages.push(page.data);
    }
    return Buffer.concat(pages);
  }

  #drop(name: string): void {
    clearTimeout(this.#parcels.get(name)?.expiry);
    this.#parcels.delete(name);
  }
}

function parcelOf(message: Msg): { name?: string; length: number } {
  const [, name, length = 0] = /^(\w{1,64}) (\d{1,15})$/.exec(message.headers?.get(PARCEL_HEADER) ?? "") ?? [];
  if (Number(length) > MAX_PARCEL) throw payloadTooLarge(Number(length));
  return { name, length: Number(length) };
}
