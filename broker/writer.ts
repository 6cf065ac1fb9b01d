import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { PlannedChore } from "../protocol/chore.js";
import { ReachError } from "../protocol/errors.js";
import { subjects } from "../protocol/subjects.js";
import { Batch, type Write } from "./batch.js";
import type { Broker } from "./connection.js";
import { TASK_STREAM } from "./layout.js";
import { readMessage, STORAGE_PATIENCE, storageUnavailable } from "./stream-reader.js";
import { type Commit, Group } from "./write-group.js";

export function choreWrite({ chore, timer }: PlannedChore): Write {
  const body = JSON.stringify(chore);
  if (!timer) return { subject: subjects.chore, body };
  const schedule = "at" in timer ? `@at ${new Date(timer.at).toISOString()}` : `@every ${timer.every}`;
  const fields = { "Nats-Schedule": schedule, "Nats-Schedule-Target": subjects.chore };
  return { subject: subjects.timer(timer.name), body, headers: fields };
}

/** A commit's first sequence, or that it was certainly not stored, or that it may have been. */
export type DetourOutcome = number | "refused" | "unknown";

/** Another way to the stream, for when the straight one is slow. */
export interface Detour {
  readonly open: boolean;
  /** How long a trip to the broker took. */
  observe(ms: number, commits: number): void;
  take(writes: Write[]): Promise<DetourOutcome> | undefined;
}

/** An atomic batch has a fixed cost of about this many single writes. */
const SINGLE_WRITES = 5;

/** In a cluster: another write to the subject is still being replicated. */
const WRITE_IN_FLIGHT = 10164;
export const CONFLICT = new Set([10071, WRITE_IN_FLIGHT]);
const STORAGE_FULL = new Set([10002, 10023, 10047]);
/** Too many open batches, or one cut short. */
const BATCH_BUSY = new Set([10176, 10210]);

const writesOf = (commits: Commit[]): Write[] => commits.flatMap((commit) => commit.writes);

function withStandby(writes: Write[]): Write[] {
  let owners: Record<string, string[]> | undefined;
  for (const { standby } of writes) {
    if (!standby) continue;
    owners ??= {};
    owners[standby.owner] ??= [];
    owners[standby.owner]?.push(standby.id);
  }
  return owners ? [...writes, choreWrite({ chore: { v: 1, kind: "standby", owners } })] : writes;
}

/**
 * The one way into the task stream. A single server syncs once for each publish but also once for a whole atomic
 * batch, so commits that are ready together share a batch.
 */
export class Writer {
  detour: Detour | undefined;
  readonly #broker: Broker;
  #waiting: Commit[] = [];
  #flushing: Promise<void> | undefined;
  #sending = 0;
  #detoured = 0;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  get idle(): boolean {
    return this.#waiting.length + this.#sending + this.#detoured === 0;
  }

  /** Whether a few more writes would still go singly. */
  get quiet(): boolean {
    return this.#waiting.length + this.#sending < SINGLE_WRITES - 1 && !this.detour?.open;
  }

  /**
   * Resolves with the first write's sequence once all are on disk, or with undefined if a compare-and-set lost.
   * A `persistent` commit outlasts any outage. Others give up after a while, and at once if the store is full.
   */
  commit(writes: Write[], persistent = false): Promise<number | undefined> {
    const detour = this.detour?.take(writes);
    if (!detour) return this.commitDirectly(writes, persistent);
    this.#detoured++;
    return detour.then((outcome) => {
      this.#detoured--;
      return typeof outcome === "number" ? outcome : this.commitDirectly(writes, persistent, outcome === "unknown");
    });
  }

  commitDirectly(writes: Write[], persistent = false, resent = false): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      const deadline = persistent ? Infinity : performance.now() + STORAGE_PATIENCE;
      this.#waiting.push({ writes, deadline, resent, resolve, reject });
      this.#flushing ??= this.#flush();
    });
  }

  async #flush(): Promise<void> {
    while (this.#waiting.length > 0) {
      await nextTurn();
      const again: Commit[] = [];
      const group = new Group();
      const sentAt = performance.now();
      const failure = await this.#sendNext(group, again);
      if (!failure) this.detour?.observe(performance.now() - sentAt, group.commits.length);
      if (failure) {
        this.#waiting = [...again, ...this.#waiting].filter((commit) => this.#outlasts(commit, failure));
        await sleep(100);
      }
    }
    this.#flushing = undefined;
  }

  async #sendNext(group: Group, again: Commit[]): Promise<ReachError | undefined> {
    const { commits } = group;
    const gather = () => {
      this.#waiting = group.take(this.#waiting);
      this.#sending = commits.length;
    };
    gather();
    if (commits.length <= SINGLE_WRITES && commits.every(({ writes }) => writes.length === 1)) {
      return (await Promise.all(commits.map((commit) => this.#send([commit], again)))).find(Boolean);
    }
    const batch = new Batch(this.#broker);
    if (commits.length > 1) {
      await batch.open(writesOf(commits)).catch(() => undefined);
      await nextTurn();
      gather();
    }
    return this.#send(commits, again, batch);
  }

  /** Settles what it can. The rest goes to `again`, and the reason is returned. */
  async #send(group: Commit[], again: Commit[], batch = new Batch(this.#broker)): Promise<ReachError | undefined> {
    const writes = withStandby(writesOf(group));
    try {
      const { seq, error } = await batch.commit(writes);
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
