import type { StoredMsg } from "@nats-io/jetstream";
import { Blobs } from "../broker/blobs.js";
import type { BrokerClock } from "../broker/clock.js";
import type { Broker } from "../broker/connection.js";
import { CHORE_CONSUMER, INBOX_CONSUMER, INBOX_STREAM, TASK_STREAM } from "../broker/layout.js";
import type { Logger } from "../broker/log.js";
import { consumerOf, listQueues } from "../broker/queues.js";
import { readMessage, readPages } from "../broker/stream-reader.js";
import { type StoredTask, TaskStore } from "../broker/task-store.js";
import { setAgain } from "../broker/timers.js";
import type { Settings } from "../protocol/settings.js";
import { subjects } from "../protocol/subjects.js";
import { isFinished } from "../protocol/task.js";
import { isOverdue } from "../protocol/task-machine.js";

/** An object is stored before the record that names it. */
const BLOB_GRACE = 60_000;

/**
 * One pass over the stores that have no age limit of their own. A limit on the streams would evict accepted work, and
 * expiring single messages would bring earlier states back, so the oldest part is purged only when nothing needs it.
 */
export async function cleanTasks(broker: Broker, settings: Settings, clock: BrokerClock, log: Logger): Promise<void> {
  await clock.sync();
  const store = new TaskStore(broker, clock);
  const cutoff = clock.now() - settings.retention;

  let floor = Math.min(
    await firstSeqSince(broker, TASK_STREAM, cutoff),
    await firstUnhandled(broker, TASK_STREAM, CHORE_CONSUMER),
  );
  floor = await keepNeededTasks(broker, store, clock, cutoff, floor);
  await carryTimers(broker, store, floor);
  const inboxFloor = Math.min(
    await firstSeqSince(broker, INBOX_STREAM, cutoff),
    await firstUnhandled(broker, INBOX_STREAM, INBOX_CONSUMER),
  );
  const purged = (await purgeBelow(broker, TASK_STREAM, floor)) + (await purgeBelow(broker, INBOX_STREAM, inboxFloor));
  if (purged > 0) await removeUnusedConsumers(broker);
  const objects = await removeOrphanedBlobs(broker, store, clock, cutoff);
  if (purged + objects > 0) log.info({ messages: purged, objects }, "Cleaned up what has passed the retention");
}

/** Never by subject: that rewrites every block that it touches, and holds up all writes meanwhile. */
async function purgeBelow(broker: Broker, stream: string, seq: number): Promise<number> {
  // To the broker, a sequence of 0 means everything.
  return seq > 1 ? (await broker.jsm.streams.purge(stream, { seq })).purged : 0;
}

async function firstSeqSince(broker: Broker, stream: string, time: number): Promise<number> {
  const { state } = await broker.jsm.streams.info(stream);
  const query = { start_time: new Date(time).toISOString() } as unknown as { seq: number };
  return (await readMessage(broker, stream, query))?.seq ?? state.last_seq + 1;
}

async function firstUnhandled(broker: Broker, stream: string, consumer: string): Promise<number> {
  const info = await broker.jsm.consumers.info(stream, consumer);
  return info.num_pending + info.num_ack_pending > 0 ? info.ack_floor.stream_seq + 1 : Infinity;
}

/** A queue whose entries have all gone needs no consumer. One is made again on first use. */
async function removeUnusedConsumers(broker: Broker): Promise<void> {
  const unused: string[] = [];
  for await (const { name, config, num_pending, num_ack_pending } of broker.jsm.consumers.list(TASK_STREAM)) {
    const isQueue = config.filter_subject?.startsWith(subjects.queue("", "").slice(0, -1));
    if (isQueue && num_pending + num_ack_pending === 0) unused.push(name);
  }
  const used = new Set((await listQueues(broker)).map(consumerOf));
  for (const name of unused) if (!used.has(name)) await broker.jsm.consumers.delete(TASK_STREAM, name);
}

/** Lowers the floor to the first record that a retained or running task needs. Waiting tasks are appended again. */
async function keepNeededTasks(
  broker: Broker,
  store: TaskStore,
  clock: BrokerClock,
  cutoff: number,
  floor: number,
): Promise<number> {
  const idOf = (message: StoredMsg) => message.subject.slice(subjects.task("").length);
  for await (const page of readPages(broker, TASK_STREAM, subjects.task("*"), 0)) {
    const old = page.filter(({ seq }) => seq < floor);
    const needs = await Promise.all(
      [...new Set(old.map(idOf))].map(async (id) => {
        const latest = await store.read(id);
        return latest ? firstNeeded(store, clock, latest, cutoff, floor) : Infinity;
      }),
    );
    const needed = Math.min(...needs);
    // A need from before this page is for a record that has already gone.
    if (needed < floor) return Math.max(needed, old[0]?.seq ?? 0);
    if (old.length < page.length) break;
  }
  return floor;
}

async function firstNeeded(
  store: TaskStore,
  clock: BrokerClock,
  stored: StoredTask,
  cutoff: number,
  floor: number,
): Promise<number> {
  const { task } = stored;
  const first = task.input_seq ?? stored.seq;
  if (isFinished(task.state)) return task.updated_at >= cutoff ? first : Infinity;
  if (first >= floor || task.kind === "run") return first;
  await store.secure(stored);
  const body = await store.readInput(stored);
  if (isOverdue(task, clock.now())) await store.apply(stored, { type: "expire" });
  else if ((await store.apply(stored, { type: "carry" }, { body })).applied) return Infinity;
  return first;
}

async function carryTimers(broker: Broker, store: TaskStore, floor: number): Promise<void> {
  for await (const page of readPages(broker, TASK_STREAM, subjects.timer("*"), 0)) {
    const old = page.filter(({ seq }) => seq < floor);
    await Promise.all(old.map((timer) => setAgain(store.writer, timer)));
    if (old.length < page.length) return;
  }
}

async function removeOrphanedBlobs(
  broker: Broker,
  store: TaskStore,
  clock: BrokerClock,
  cutoff: number,
): Promise<number> {
  const blobs = new Blobs(broker);
  const abandonedBefore = Math.max(cutoff, clock.now() - 86_400_000);
  let removed = await blobs.removeUnfinished(abandonedBefore);
  for (const { name, storedAt } of await blobs.list()) {
    const [owner, id = ""] = name.split(".");
    // A call's objects are normally removed by its caller. These are left from one that died.
    const orphaned =
      owner === "task"
        ? storedAt < Math.max(cutoff, clock.now() - BLOB_GRACE) && !(await store.read(id))
        : owner === "call" && storedAt < abandonedBefore;
    if (orphaned && (await blobs.remove(name))) removed++;
  }
  return removed;
}
