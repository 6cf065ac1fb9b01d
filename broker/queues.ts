import { type ConsumerInfo, JetStreamApiCodes, JetStreamApiError } from "@nats-io/jetstream";
import { type Msg, nanos } from "@nats-io/transport-node";
import { subjects } from "../protocol/subjects.js";
import { decodeRecord } from "../protocol/task.js";
import { readAckSubject } from "./ack-subject.js";
import type { Broker } from "./connection.js";
import { putConsumer } from "./consumers.js";
import { TASK_STREAM } from "./layout.js";
import { randomId } from "./random-id.js";
import { RECORD_SEQ_HEADER, type StoredTask } from "./task-store.js";

/** One priority level of one pool. */
export interface Queue {
  pool: string;
  level: string;
}

/** A delivered queue entry. It comes again after a lease unless it is renewed or acknowledged. */
export interface Entry {
  /** The record as it was when the entry was written. The body is the input, if that is small. */
  stored: StoredTask;
  ackSubject: string;
  deliveries: number;
  /** How many undelivered entries were behind it. */
  behind: number;
}

interface Pull {
  id: number;
  wanted: number;
  entries: Entry[];
  finish: (status: number | undefined) => void;
}

const PULL_TIMEOUT = 1000;
/** More than the pulls that can be open at once. */
const REPLY_SUBJECTS = 128;
const NO_RESPONDERS = 503;

export const consumerOf = ({ pool, level }: Queue): string => `${pool}_${level}`;

/** The queues that hold entries, acknowledged ones included until the retention has passed. */
export async function listQueues(broker: Broker, pool = "*"): Promise<(Queue & { entries: number })[]> {
  const { state } = await broker.jsm.streams.info(TASK_STREAM, { subjects_filter: subjects.queue(pool, "*") });
  return Object.entries(state.subjects ?? {}).map(([subject, entries]) => {
    const [, , name = "", level = ""] = subject.split(".");
    return { pool: name, level, entries };
  });
}

/** Pulls that never wait at the broker. A pull left open on every level would start whichever task came first. */
export class Queues {
  readonly #broker: Broker;
  readonly #lease: number;
  readonly #inbox: string;
  readonly #pulls = new Map<string, Pull>();
  #count = 0;

  constructor(broker: Broker, lease: number) {
    this.#broker = broker;
    this.#lease = lease;
    this.#inbox = `${broker.inbox}.${randomId(12)}.`;
    broker.listen(`${this.#inbox}*`, (message) => this.#receive(message));
  }

  /** Up to `wanted` entries; `answered` is false if the broker gave no answer. One pull at a time for each queue. */
  async pull(queue: Queue, wanted: number): Promise<{ entries: Entry[]; answered: boolean }> {
    let { entries, status } = await this.#pullOnce(queue, wanted);
    if (status === NO_RESPONDERS) {
      const created = this.create(queue).then(
        () => true,
        () => false,
      );
      if (await Promise.race([created, this.#timeout()])) ({ entries, status } = await this.#pullOnce(queue, wanted));
    } else if (status === undefined) {
      // A wildcard subscriber, such as an operator watching, turns "no such consumer" into silence.
      this.create(queue).catch(() => undefined);
    }
    return { entries, answered: status !== undefined && status !== NO_RESPONDERS };
  }

  acknowledge(entry: Entry): void {
    this.#broker.publish(entry.ackSubject);
  }

  /** Hands an entry back for the next pull. */
  release(entry: Entry): void {
    this.#broker.publish(entry.ackSubject, "-NAK");
  }

  /** The state of a queue's consumer, which is made if it is missing or has another lease. */
  async inspect(queue: Queue): Promise<ConsumerInfo> {
    const info = await this.#broker.jsm.consumers.info(TASK_STREAM, consumerOf(queue)).catch((error: unknown) => {
      if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.ConsumerNotFound) return undefined;
      throw error;
    });
    return info?.config.ack_wait === nanos(this.#lease) ? info : this.create(queue);
  }

  create(queue: Queue): Promise<ConsumerInfo> {
    return putConsumer(this.#broker, TASK_STREAM, {
      durable_name: consumerOf(queue),
      filter_subject: subjects.queue(queue.pool, queue.level),
      ack_policy: "explicit",
      ack_wait: nanos(this.#lease),
      max_ack_pending: -1,
      max_waiting: 10_000,
    });
  }

  #timeout(): Promise<false> {
    return new Promise((resolve) => setTimeout(resolve, PULL_TIMEOUT, false).unref());
  }

  #pullOnce(queue: Queue, wanted: number): Promise<{ entries: Entry[]; status: number | undefined }> {
    return new Promise((resolve) => {
      const subject = subjects.queue(queue.pool, queue.level);
      const finish = (status: number | undefined) => {
        clearTimeout(timer);
        this.#pulls.delete(subject);
        resolve({ entries: pull.entries, status });
      };
      const pull: Pull = { id: ++this.#count, wanted, entries: [], finish };
      const timer = setTimeout(() => finish(undefined), PULL_TIMEOUT);
      this.#pulls.set(subject, pull);
      const api = `$JS.API.CONSUMER.MSG.NEXT.${TASK_STREAM}.${consumerOf(queue)}`;
      this.#broker.publish(api, `{"batch":${wanted},"no_wait":true}`, this.#inbox + (pull.id % REPLY_SUBJECTS));
    });
  }

  #receive(message: Msg): void {
    const { subject, reply } = message;
    if (!reply) {
      // A status ends a short answer. Reply subjects repeat so that the broker's subject caches stay warm.
      const slot = Number(subject.slice(this.#inbox.length));
      for (const pull of this.#pulls.values())
        if (pull.id % REPLY_SUBJECTS === slot) pull.finish(message.headers?.code ?? 0);
      return;
    }
    const entry = toEntry(message, reply);
    const pull = this.#pulls.get(subject);
    // It arrived after its pull was given up.
    if (!pull) this.release(entry);
    else if (pull.entries.push(entry) === pull.wanted) pull.finish(0);
  }
}

function toEntry({ data, headers }: Msg, ackSubject: string): Entry {
  const { deliveries, seq: entrySeq, behind } = readAckSubject(ackSubject);
  const seq = Number(headers?.get(RECORD_SEQ_HEADER) || entrySeq - 1);
  const { task, body } = decodeRecord(Buffer.from(data.buffer, data.byteOffset, data.length).toString());
  return { stored: { task, seq, body }, ackSubject, deliveries, behind };
}
