// Two kinds of first record are stored ahead of their queue entry: a lone submission, and the claim of a task that was
// handed over. If the submitter dies in between, nobody was given a receipt, but nothing would ever end the task either.
import type { BrokerClock } from "../broker/clock.js";
import { TASK_STREAM } from "../broker/layout.js";
import { firstLineOf, type Line } from "../broker/stream-cursor.js";
import { Follower, type FollowerContext } from "../broker/stream-follower.js";
import { TaskStore } from "../broker/task-store.js";
import { subjects } from "../protocol/subjects.js";
import { isRunning, type Task } from "../protocol/task.js";

const RECORDS = subjects.task("");
const ENTRIES = subjects.queue("", "").slice(0, -1);

const mayLackEntry = ({ state, generation, handed }: Task): boolean =>
  handed ? isRunning(state) : state === "routing" && generation === 1;

/** Finds the unfinished tasks that have no queue entry, and gives them one. */
export class StrandedTasks {
  readonly #context: FollowerContext;
  readonly #clock: BrokerClock;
  readonly #store: TaskStore;
  readonly #follower: Follower;
  /** By id, with when each was stored. */
  readonly #withoutEntry = new Map<string, number>();

  constructor(context: FollowerContext, clock: BrokerClock) {
    this.#context = context;
    this.#clock = clock;
    this.#store = new TaskStore(context.broker, clock);
    const view = { take: (page: Line[]) => this.#take(page), trim() {}, clear: () => this.#withoutEntry.clear() };
    this.#follower = new Follower(context, TASK_STREAM, "reach.>", view);
  }

  /** A submitter gets a lease to write the entry itself. If both do, the task still runs once. */
  async rescue(): Promise<void> {
    const { settings, log } = this.#context;
    const cutoff = this.#clock.now() - settings.lease;
    await this.#follower.catchUp();
    for (const [id, storedAt] of [...this.#withoutEntry]) {
      if (storedAt > cutoff) continue;
      const stored = await this.#store.read(id);
      if (stored && mayLackEntry(stored.task)) {
        await this.#store.enqueue(stored);
        log.warn({ trace_id: stored.task.work.trace_id, message_id: id }, "Queued a task that its submitter had left");
      }
      this.#withoutEntry.delete(id);
    }
  }

  /** Most records are replaced within the same page, so only each task's last is parsed. */
  #take(page: Line[]): void {
    const pageStart = page[0]?.seq ?? 0;
    const latest = new Map(
      page.filter(({ subject }) => subject.startsWith(RECORDS)).map((line) => [line.subject, line]),
    );
    for (const line of latest.values()) {
      const task: Task | undefined = firstLineOf(line);
      const id = line.subject.slice(RECORDS.length);
      if (task?.v !== 1 || !mayLackEntry(task)) this.#withoutEntry.delete(id);
      else if ((task.input_seq ?? line.seq) >= pageStart) this.#withoutEntry.set(id, line.time.getTime());
    }
    for (const line of page) {
      if (this.#withoutEntry.size === 0) return;
      if (line.subject.startsWith(ENTRIES)) this.#withoutEntry.delete(firstLineOf(line)?.work?.message_id);
    }
  }
}
