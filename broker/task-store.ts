import type { StoredMsg } from "@nats-io/jetstream";
import { ReachError } from "../protocol/errors.js";
import { subjects } from "../protocol/subjects.js";
import { decodeRecord, encodeRecord, isNested, isRunning, levelOf, type Task } from "../protocol/task.js";
import { choresFor, step, type TaskChange } from "../protocol/task-machine.js";
import type { Write } from "./batch.js";
import type { BrokerClock } from "./clock.js";
import type { Broker } from "./connection.js";
import { TASK_STREAM } from "./layout.js";
import { LeaderLease } from "./leader-lease.js";
import { readMessage, readPages } from "./stream-reader.js";
import { choreWrite, maybeStored, Writer } from "./writer.js";

export interface StoredTask {
  task: Task;
  /** 0 for a task that has been handed over and has no record yet. */
  seq: number;
  /** The record's packed payloads. */
  body: string | undefined;
}

export interface WriteOptions {
  /** The result or chunks. For `retry` and `carry`, the input, so that the new record needs no older one. */
  body?: string;
  /** The packed input, if it is at hand, to spare the next owner a read. */
  input?: string;
  persistent?: boolean;
  /** Another way to store the record, whose `seq` is the one that it must follow. Gives its sequence if it did. */
  through?: (record: StoredTask) => Promise<number | undefined> | undefined;
}

/** An entry directly follows its record in the stream, unless this header gives the record's sequence. */
export const RECORD_SEQ_HEADER = "Reach-Record-Seq";
const MAX_ENTRY_INPUT = 32 * 1024;

export const toStoredTask = (message: StoredMsg): StoredTask => ({
  ...decodeRecord(message.string()),
  seq: message.seq,
});

const queueOf = ({ pool = "", work }: Task): string => subjects.queue(pool, levelOf(work.priority, isNested(work)));

/** A run always points back to its first record, which keeps the cleaner from its log and its steps. */
const carriesInput = ({ event, kind }: Task): boolean =>
  event === "submit" || (kind !== "run" && (event === "retry" || event === "carry"));

const inputSeqOf = (task: Task, previous: StoredTask | undefined): number | undefined =>
  carriesInput(task) ? undefined : (previous?.task.input_seq ?? previous?.seq);

/** The record alone, to follow the one at `seq`. */
export const recordWrite = ({ task, body, seq }: StoredTask, json = JSON.stringify(task)): Write => ({
  subject: subjects.task(task.work.message_id),
  body: encodeRecord(json, body),
  expect: seq,
});

/** Task records. Every change is a compare-and-set append, so a former owner's late write fails. */
export class TaskStore {
  readonly writer: Writer;
  /** Called for each record that this store wrote. */
  readonly listeners: ((stored: StoredTask, previous: Task | undefined) => void)[] = [];
  /** Sees a new task just before its first record is encoded. */
  onCreate: (task: Task) => void = () => {};
  readonly #broker: Broker;
  readonly #clock: BrokerClock;
  readonly #leader: LeaderLease;

  constructor(broker: Broker, clock: BrokerClock) {
    this.#broker = broker;
    this.#clock = clock;
    this.#leader = new LeaderLease(broker, TASK_STREAM);
    this.writer = new Writer(broker);
  }

  /** Only a leader in office may answer. A missing record voids a queue entry, so that is confirmed afresh. */
  async read(id: string): Promise<StoredTask | undefined> {
    if (!this.#broker.nc.info?.cluster) return this.peek(id);
    await this.#leader.confirm();
    const found = await this.peek(id);
    if (found) return found;
    await this.#leader.confirmAfresh();
    return this.peek(id);
  }

  /** A quicker read for those who create the task if it is missing, which the compare-and-set then checks. */
  async peek(id: string): Promise<StoredTask | undefined> {
    if (!/^[\w-]{1,64}$/.test(id)) return undefined;
    const message = await readMessage(this.#broker, TASK_STREAM, { last_by_subj: subjects.task(id) });
    return message && toStoredTask(message);
  }

  /** The packed input, or undefined once it has been cleaned away. */
  async readInput({ task, seq, body }: StoredTask): Promise<string | undefined> {
    if (task.input_seq === undefined && body !== undefined) return body;
    const message = await readMessage(this.#broker, TASK_STREAM, { seq: task.input_seq ?? seq });
    return message && toStoredTask(message).body;
  }

  /** A task's records in order, or every task's for the id `*`. */
  async *history(id: string, afterSeq = 0): AsyncGenerator<StoredTask> {
    for await (const page of readPages(this.#broker, TASK_STREAM, subjects.task(id), afterSeq)) {
      for (const message of page) yield toStoredTask(message);
    }
  }

  /** The writes that store `task` after `previous`: the record, then whatever must be committed with it. */
  writesFor(previous: StoredTask | undefined, task: Task, { body, input }: WriteOptions = {}): Write[] {
    if (!previous) this.onCreate(task);
    task.input_seq = inputSeqOf(task, previous);
    const json = JSON.stringify(task);
    const writes = [recordWrite({ task, body, seq: previous?.seq ?? 0 }, json)];
    if (task.state === "routing" && task.generation !== previous?.task.generation) {
      const copy = carriesInput(task) ? body : input;
      writes.push({
        subject: queueOf(task),
        body: encodeRecord(json, copy !== undefined && copy.length <= MAX_ENTRY_INPUT ? copy : undefined),
      });
    }
    for (const planned of choresFor(previous?.task, task, body)) writes.push(choreWrite(planned));
    return writes;
  }

  /** Stores a new task, or returns undefined if its id is taken. `fresh`: the id is random, so no one else knows it. */
  async create(task: Task, input: string, fresh: boolean): Promise<StoredTask | undefined> {
    const writes = this.writesFor(undefined, task, { body: input });
    const [record, entry] = writes;
    // Two single writes are quicker than a batch. If only the first lands, the registry queues the task later.
    if (fresh && record && entry && writes.length === 2 && task.state === "routing" && this.writer.quiet) {
      const seq = await this.writer.commit([record]);
      const headers = { [RECORD_SEQ_HEADER]: String(seq) };
      if (seq !== undefined)
        await this.writer
          .commit([{ ...entry, headers }])
          .catch((error: unknown) => Promise.reject(maybeStored(ReachError.from(error))));
      return this.written(seq, task, input, undefined);
    }
    return this.written(await this.writer.commit(writes), task, input, undefined);
  }

  /** Gives a running task that was handed over a queue entry, so that it is taken over if its owner dies. */
  async secure(stored: StoredTask): Promise<void> {
    if (stored.task.handed && isRunning(stored.task.state)) await this.enqueue(stored);
  }

  /** Adds a queue entry for a record that is already stored. */
  async enqueue({ task, seq }: StoredTask): Promise<void> {
    const headers = { [RECORD_SEQ_HEADER]: String(seq) };
    await this.writer.commit([{ subject: queueOf(task), body: JSON.stringify(task), headers }]);
  }

  /** Applies a change to the latest state, reading again after a conflict. Returns the state that it left or found. */
  async apply(
    known: StoredTask,
    change: TaskChange,
    options: WriteOptions = {},
  ): Promise<{ stored: StoredTask; applied: boolean }> {
    for (let stored = known; ; ) {
      const task = step(stored.task, change, this.#clock.now());
      if (!task) return { stored, applied: false };
      if (stored.seq === 0) return this.#storeHanded(stored, task, options);
      // The last record of a completed task always holds its result.
      const body = stored.task.state === "completed" ? stored.body : options.body;
      task.input_seq = inputSeqOf(task, stored);
      const sent = options.through?.({ task, body, seq: stored.seq });
      const seq =
        (sent && (await sent)) ??
        (await this.writer.commit(this.writesFor(stored, task, { body, input: options.input }), options.persistent));
      const written = this.written(seq, task, body, stored.task);
      if (written) return { stored: written, applied: true };
      const latest = await this.read(task.work.message_id);
      if (!latest) return { stored, applied: false };
      stored = latest;
    }
  }

  /** One record for the submission and the first change. If the id is taken, the submitter has stored it itself. */
  async #storeHanded(
    offered: StoredTask,
    changed: Task,
    { through }: WriteOptions,
  ): Promise<{ stored: StoredTask; applied: boolean }> {
    const task = { ...changed, event: "submit", handed: true };
    const { body } = offered;
    const seq = await (through
      ? through({ task, body, seq: 0 })
      : this.writer.commit(this.writesFor(offered, task, { body })));
    const stored = this.written(seq, task, body, offered.task);
    return { stored: stored ?? offered, applied: stored !== undefined };
  }

  /** Tells the listeners about a commit of `writesFor`, unless it lost. */
  written(seq: number | undefined, task: Task, body: string | undefined, previous?: Task): StoredTask | undefined {
    if (seq === undefined) return undefined;
    const stored = { task, seq, body };
    for (const listener of this.listeners) listener(stored, previous);
    return stored;
  }
}
