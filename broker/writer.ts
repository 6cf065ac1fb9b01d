import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { headers } from "@nats-io/transport-node";
import { z } from "zod";
import type { PlannedChore } from "../protocol/chore.js";
import { ReachError } from "../protocol/errors.js";
import { subjects } from "../protocol/subjects.js";
import type { Broker } from "./connection.js";
import { TASK_STREAM } from "./layout.js";
import { randomId } from "./random-id.js";
import { readMessage, STORAGE_PATIENCE, storageUnavailable } from "./stream-reader.js";

export interface Write {
  subject: string;
  body: string;
  /** Compare and set: the subject's last sequence, or 0 for none. */
  expect?: number;
  headers?: Record<string, string>;
}

export function choreWrite({ chore, timer }: PlannedChore): Write {
  const body = JSON.stringify(chore);
  if (!timer) return { subject: subjects.chore, body };
  const schedule = "at" in timer ? `@at ${new Date(timer.at).toISOString()}` : `@every ${timer.every}`;
  const fields = { "Nats-Schedule": schedule, "Nats-Schedule-Target": subjects.chore };
  return { subject: subjects.timer(timer.name), body, headers: fields };
}

/** Writes that are stored together, in consecutive sequences, or not at all. */
interface Commit {
  writes: Write[];
  deadline: number;
  /** An earlier send got no answer, so it may have been stored. */
  resent: boolean;
  resolve: (firstSeq: number | undefined) => void;
  reject: (error: ReachError) => void;
}

const MAX_GROUP_WRITES = 900;
const MAX_GROUP_LENGTH = 2 * 1024 * 1024;
/** An atomic batch has a fixed cost of about this many single writes. */
const SINGLE_WRITES = 5;

/** A batch holds up the whole stream, so under load a short wait for a larger one is quicker for everyone. */
const LINGER = 1;

/** In a cluster: another write to the subject is still being replicated. */
const WRITE_IN_FLIGHT = 10164;
const CONFLICT = new Set([10071, WRITE_IN_FLIGHT]);
const STORAGE_FULL = new Set([10002, 10023, 10047]);
/** Too many open batches, or one cut short. */
const BATCH_BUSY = new Set([10176, 10210]);

const ackSchema = z.object({
  seq: z.number().default(0),
  error: z.object({ code: z.number(), err_code: z.number().default(0), description: z.string() }).optional(),
});

/**
 * The one way into the task stream. A single server syncs once for each publish but also once for a whole atomic
 * batch, so commits that are ready together share a batch.
 */
export class Writer {
  readonly #broker: Broker;
  #waiting: Commit[] = [];
  #flushing: Promise<void> | undefined;
  #sending = 0;
  #lastGroup = 0;
  #lastSentAt = 0;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  get idle(): boolean {
    return this.#waiting.length + this.#sending === 0;
  }

  /** Whether a few more writes would still go singly. */
  get quiet(): boolean {
    return this.#waiting.length + this.#sending < SINGLE_WRITES - 1;
  }

  /**
   * Resolves with the first write's sequence once all are on disk, or with undefined if a compare-and-set lost.
   * A `persistent` commit outlasts any outage. Others give up after a while, and at once if the store is full.
   */
  commit(writes: Write[], persistent = false): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      const deadline = persistent ? Infinity : performance.now() + STORAGE_PATIENCE;
      this.#waiting.push({ writes, deadline, resent: false, resolve, reject });
      this.#flushing ??= this.#flush();
    });
  }

  async #flush(): Promise<void> {
    while (this.#waiting.length > 0) {
      await (this.#lastGroup > 2 * SINGLE_WRITES && performance.now() - this.#lastSentAt < 20
        ? sleep(LINGER)
        : nextTurn());
      const group = this.#takeGroup();
      const again: Commit[] = [];
      this.#sending = group.length;
      this.#lastGroup = group.length;
      const singly = group.length <= SINGLE_WRITES && group.every(({ writes }) => writes.length === 1);
      const parts = singly ? group.map((commit) => [commit]) : [group];
      const failure = (await Promise.all(parts.map((part) => this.#send(part, again)))).find(Boolean);
      this.#lastSentAt = performance.now();
      if (failure) {
        this.#waiting = [...again, ...this.#waiting].filter((commit) => this.#outlasts(commit, failure));
        await sleep(100);
      }
    }
    this.#flushing = undefined;
  }

  /** The broker allows one compare-and-set for each subject in a batch, so a second waits for the next. */
  #takeGroup(): Commit[] {
    const group: Commit[] = [];
    const later: Commit[] = [];
    const checked = new Set<string>();
    let count = 0;
    let length = 0;
    let taken = 0;
    for (const commit of this.#waiting) {
      if (count > 0 && (count + commit.writes.length > MAX_GROUP_WRITES || length > MAX_GROUP_LENGTH)) break;
      taken++;
      if (commit.writes.some(({ subject }) => checked.has(subject))) later.push(commit);
      else {
        group.push(commit);
        count += commit.writes.length;
        for (const write of commit.writes) {
          if (write.expect !== undefined || write.headers) checked.add(write.subject);
          length += write.body.length;
        }
      }
    }
    this.#waiting = later.concat(this.#waiting.slice(taken));
    return group;
  }

  /** Settles what it can. The rest goes to `again`, and the reason is returned. */
  async #send(group: Commit[], again: Commit[]): Promise<ReachError | undefined> {
    const writes = group.flatMap((commit) => commit.writes);
    try {
      const { seq, error } = await this.#publish(writes);
      if (!error) {
        let next = seq - writes.length + 1;
        this.#sending -= group.length;
        for (const commit of group) {
          commit.resolve(next);
          next += commit.writes.length;
        }
        return undefined;
      }
      if (STORAGE_FULL.has(error.err_code)) {
        this.#putBack(group, again);
        return storageFull();
      }
      if (error.code >= 500 || BATCH_BUSY.has(error.err_code)) throw new Error(error.description);
      const [only] = group;
      if (only && group.length === 1) {
        // That may be our own earlier send, which no read shows yet.
        if (only.resent && error.err_code === WRITE_IN_FLIGHT) throw new Error(error.description);
        if (CONFLICT.has(error.err_code)) only.resolve(await this.#findOwnWrite(only));
        else only.reject(new ReachError("INTERNAL", `The broker refused a write: ${error.description}`));
        this.#sending--;
        return undefined;
      }
    } catch (error) {
      for (const commit of group) commit.resent = true;
      this.#putBack(group, again);
      return storageUnavailable(error, MAYBE_STORED);
    }
    // A refusal does not name its cause, so halve the group until it stands alone.
    const half = group.length >> 1;
    const halves = [group.slice(0, half), group.slice(half)];
    return (await Promise.all(halves.map((part) => this.#send(part, again)))).find(Boolean);
  }

  #putBack(group: Commit[], again: Commit[]): void {
    this.#sending -= group.length;
    again.push(...group);
  }

  async #publish(writes: Write[]): Promise<z.output<typeof ackSchema>> {
    const { nc, connected } = this.#broker;
    if (!connected) throw new Error("not connected");
    const batch = writes.length > 1 ? randomId(16) : undefined;
    let position = 0;
    for (const write of writes) {
      const fields = headers();
      for (const name in write.headers) fields.set(name, write.headers[name] ?? "");
      if (write.expect !== undefined) fields.set("Nats-Expected-Last-Subject-Sequence", String(write.expect));
      position++;
      if (batch) {
        fields.set("Nats-Batch-Id", batch);
        fields.set("Nats-Batch-Sequence", String(position));
      }
      if (position < writes.length) nc.publish(write.subject, Buffer.from(write.body), { headers: fields });
      else {
        if (batch) fields.set("Nats-Batch-Commit", "1");
        const reply = await nc.request(write.subject, Buffer.from(write.body), { headers: fields, timeout: 3000 });
        return ackSchema.parse(reply.json());
      }
    }
    throw new Error("a commit needs a write");
  }

  /** After a resend, the write that won the compare-and-set may be our own. */
  async #findOwnWrite({ writes, resent }: Commit): Promise<number | undefined> {
    const at = writes.findIndex(({ expect }) => expect !== undefined);
    const write = writes[at];
    if (!resent || write?.expect === undefined) return undefined;
    const winner = await readMessage(this.#broker, TASK_STREAM, { seq: write.expect + 1, next_by_subj: write.subject });
    return winner?.string() === write.body ? winner.seq - at : undefined;
  }

  #outlasts(commit: Commit, failure: ReachError): boolean {
    const full = failure.code === "BUSY" && commit.deadline !== Infinity && !commit.resent;
    const givesUp = full || this.#broker.nc.isClosed() || performance.now() > commit.deadline;
    if (givesUp) commit.reject(commit.resent ? maybeStored(failure) : failure);
    return !givesUp;
  }
}

const MAYBE_STORED = " The write may still have been stored; an idempotency key makes a repeat safe.";

/** A refusal says nothing of an earlier try that got no answer, so it must not claim that nothing started. */
export const maybeStored = (error: ReachError): ReachError =>
  error.notStarted
    ? new ReachError(error.code, error.message + MAYBE_STORED, { retryAfterMs: error.retryAfterMs })
    : error;

export const storageFull = (): ReachError =>
  new ReachError("BUSY", "The broker's storage is nearly full. Give it more space, or shorten the retention.", {
    notStarted: true,
    retryAfterMs: 10_000,
  });
