// Reading by pages makes the broker count every subject that remains, for each page. Through a consumer, a long
// stretch of a stream with many subjects is read seven times as fast.

import { nanos } from "@nats-io/transport-node";
import { readAckSubject } from "./ack-subject.js";
import type { Broker } from "./connection.js";
import { randomId } from "./random-id.js";

/** As much of a stored message as a view needs. */
export interface Line {
  subject: string;
  seq: number;
  time: Date;
  data: Uint8Array;
}

const NEWLINE = 10;
const PAGE = 2000;
const PAGE_BYTES = 8 * 1024 * 1024;
const PAGE_TIMEOUT = 5000;
const UNUSED_LIFE = 20_000;

/** Reads forward through a temporary consumer. After an error, open another. */
export class StreamCursor {
  /** The sequence that it has read up to. */
  seq: number;
  readonly #broker: Broker;
  readonly #pull: string;
  #delivered = 0;
  #usedAt = performance.now();

  private constructor(broker: Broker, pull: string, seq: number) {
    this.#broker = broker;
    this.#pull = pull;
    this.seq = seq;
  }

  static async open(broker: Broker, stream: string, subject: string, afterSeq: number): Promise<StreamCursor> {
    const { name } = await broker.jsm.consumers.add(stream, {
      name: `view_${randomId(12)}`,
      filter_subject: subject,
      deliver_policy: "by_start_sequence",
      opt_start_seq: afterSeq + 1,
      ack_policy: "none",
      mem_storage: true,
      num_replicas: 1,
      inactive_threshold: nanos(UNUSED_LIFE),
    });
    return new StreamCursor(broker, `$JS.API.CONSUMER.MSG.NEXT.${stream}.${name}`, afterSeq);
  }

  /** The broker may have removed its consumer. */
  get stale(): boolean {
    return performance.now() - this.#usedAt > UNUSED_LIFE / 2;
  }

  /** Empty at the end of the stream. */
  next(): Promise<Line[]> {
    const broker = this.#broker;
    const inbox = `${broker.inbox}.${randomId(12)}`;
    this.#usedAt = performance.now();
    return new Promise((resolve, reject) => {
      const page: Line[] = [];
      const finish = (problem?: string) => {
        clearTimeout(timer);
        subscription.unsubscribe();
        if (problem) reject(new Error(problem));
        else resolve(page);
      };
      const timer = setTimeout(finish, PAGE_TIMEOUT, "The page did not arrive in time").unref();
      const subscription = broker.listen(inbox, ({ subject, reply, data }) => {
        // A status ends a short page.
        if (!reply) return finish();
        const { seq, consumerSeq, nanoseconds } = readAckSubject(reply);
        if (consumerSeq !== ++this.#delivered) return finish("Part of a page was lost");
        this.seq = seq;
        if (page.push({ subject, seq, time: new Date(nanoseconds / 1e6), data }) === PAGE) finish();
      });
      broker.publish(this.#pull, JSON.stringify({ batch: PAGE, max_bytes: PAGE_BYTES, no_wait: true }), inbox);
    });
  }
}

/** A message's first line, parsed. What follows it, such as a payload, is never decoded. Undefined if it is not JSON: one
 * stray message must not stop a view for good. */
export function firstLineOf({ data }: Line) {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
  const end = bytes.indexOf(NEWLINE);
  try {
    return JSON.parse(bytes.toString("utf8", 0, end < 0 ? bytes.length : end));
  } catch {
    return undefined;
  }
}
