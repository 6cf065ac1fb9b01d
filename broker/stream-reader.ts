import { setTimeout as sleep } from "node:timers/promises";
import type { MsgRequest, StoredMsg } from "@nats-io/jetstream";
import { messageOf, ReachError } from "../protocol/errors.js";
import type { Broker } from "./connection.js";

/** Long enough for a cluster to elect a leader. */
export const STORAGE_PATIENCE = 15_000;

export const storageUnavailable = (cause: unknown, advice = ""): ReachError =>
  new ReachError(
    "BROKER_UNAVAILABLE",
    `The broker's storage does not answer (${messageOf(cause)}). Check that NATS is up and, in a cluster, that most nodes are.${advice}`,
    { cause },
  );

/** Repeats a storage request that is safe to repeat, through a restart or a change of leader. */
export async function patiently<T>(broker: Broker, request: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + STORAGE_PATIENCE;
  for (;;) {
    try {
      if (!broker.connected) throw new Error("not connected");
      return await request();
    } catch (error) {
      if (error instanceof ReachError) throw error;
      if (broker.nc.isClosed() || performance.now() > deadline) throw storageUnavailable(error);
      await sleep(100);
    }
  }
}

/** One message, from the stream's leader and not from a replica that may lag. */
export async function readMessage(
  broker: Broker,
  stream: string,
  query: MsgRequest | { seq: number; next_by_subj: string },
): Promise<StoredMsg | undefined> {
  return (await patiently(broker, () => broker.jsm.streams.getMessage(stream, query))) ?? undefined;
}

const PAGE = 1000;
const PAGE_BYTES = 8 * 1024 * 1024;
const PAGE_TIMEOUT = 10_000;

/** Up to a page of messages, from `seq` on. */
export function readPage(broker: Broker, stream: string, seq: number, subject?: string): Promise<StoredMsg[]> {
  return new Promise((resolve, reject) => {
    const page: StoredMsg[] = [];
    const timer = setTimeout(() => reject(new Error(`${stream} was not read in time`)), PAGE_TIMEOUT).unref();
    // Only the callback form of getBatch gives its subscription back.
    const callback = (done: { err?: Error } | null, message: StoredMsg) => {
      if (!done) return void page.push(message);
      clearTimeout(timer);
      const isEmpty = done.err && "code" in done.err && done.err.code === 404;
      if (done.err && !isEmpty) reject(done.err);
      else resolve(page);
    };
    const query = { seq, next_by_subj: subject, batch: PAGE, max_bytes: PAGE_BYTES, callback };
    broker.jsm.direct.getBatch(stream, query).catch(reject);
  });
}

/** The messages on `subject` after a sequence, a page at a time. It needs no consumer; a replica may lag a little. */
export async function* readPages(
  broker: Broker,
  stream: string,
  subject: string,
  afterSeq: number,
): AsyncGenerator<StoredMsg[]> {
  for (let seq = afterSeq + 1; ; ) {
    const page = await patiently(broker, () => readPage(broker, stream, seq, subject));
    const last = page.at(-1);
    if (!last) return;
    yield page;
    if (last.pending === 0) return;
    seq = last.seq + 1;
  }
}
