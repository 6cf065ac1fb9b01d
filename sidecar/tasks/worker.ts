import { type Entry, Queues } from "../../broker/queues.js";
import type { Capability } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { HANDOVER_WAIT, handedBack, MAX_HANDED } from "../../protocol/handover.js";
import { isFinished, isRunning, type Task } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { Admission } from "../execution/admission.js";
import type { Executor } from "../execution/executor.js";
import type { KeeperHandle } from "../keeper/keeper.js";
import { Leases } from "../keeper/leases.js";
import { Ticker } from "../ticker.js";
import { young } from "../young.js";
import { cancelledAncestor } from "./ancestors.js";
import { CatchUp } from "./catch-up.js";
import { Courier } from "./courier.js";
import { Puller } from "./puller.js";
import { isVoid, recover } from "./recovery.js";
import type { TaskServices } from "./services.js";
import { leaseLost, type TaskHost, TaskJob } from "./task-job.js";

/** A paused task holds no lease, and many may wait for days, so they are looked at less often. */
const PAUSED_CHECK_EVERY = 60_000;

/** An entry that more urgent work has overtaken goes back to its queue after this long, in case a sibling is free. */
const MAX_UNSTARTED = 2000;

export interface WorkerParts {
  executor: Executor;
  admission: Admission;
  keeper: KeeperHandle;
  pools: [shared: string, own: string];
  embedded: boolean;
}

/** The receiving side of tasks: turns pulled entries into jobs, and keeps their leases. */
export class TaskWorker implements TaskHost {
  readonly pool: string;
  readonly embedded: boolean;
  readonly puller: Puller;
  readonly leases: Leases;
  readonly catchUp = new CatchUp();

  readonly #context: Context;
  readonly #services: TaskServices;
  readonly #parts: WorkerParts;
  readonly #queues: Queues;
  #jobs = new Map<string, TaskJob>();
  readonly #ticker: Ticker;
  #pausedCheckedAt = 0;
  #claimingAhead = 0;

  constructor(context: Context, services: TaskServices, parts: WorkerParts) {
    this.#context = context;
    this.#services = services;
    this.#parts = parts;
    this.leases = new Leases(parts.keeper);
    this.pool = parts.pools[0];
    this.embedded = parts.embedded;
    this.#queues = new Queues(context.broker, context.settings.lease);
    this.puller = new Puller(context, parts.executor, this.#queues, parts.pools, (entry) => this.#accept(entry));
    this.#ticker = new Ticker(context.settings.lease / 3, (now) => this.#checkHeld(now));
    parts.executor.source = this.puller;
    services.backlog.listeners.push(({ queues }) => this.puller.ring(queues));
    services.watch.isQuick = () => parts.executor.quick;
    context.peers.on("task_offer", ({ task }, input) => this.#takeOffer(task, input) || this.#decline(task));
    context.peers.on("step_offer", ({ task }, input, { address }) => {
      if (this.#takeOffer(task, input, address)) return;
      context.peers.send(address, { v: 1, type: "step_declined", id: task.work.message_id });
    });
    context.peers.serve("step_recall", async ({ id }) => {
      await this.#jobs.get(id)?.recall();
      return "";
    });
    context.peers.on("task_changed", ({ id }) => this.#onChanged(this.#jobs.get(id)));
  }

  /** Jobs that are running, or whose outcome is not yet stored. */
  get unsettled(): number {
    return this.#jobs.size;
  }

  close(): void {
    this.#ticker.stop();
    this.leases.flush();
  }

  keep(job: TaskJob, entry: Entry): void {
    this.leases.keep(job.messageId, entry.ackSubject, job.timeout.ms);
  }

  discard(entry: Entry): void {
    this.#queues.acknowledge(entry);
  }

  letGo(job: TaskJob, entry: Entry, done: boolean): void {
    if (this.#jobs.get(job.messageId) === job) this.leases.letGo(job.messageId);
    if (entry.stored.seq === 0) {
      if (job.courier && job.hold === undefined) this.#services.standby.abandoned(job.work);
      else if (job.stored.seq === 0) this.#decline(entry.stored.task);
      else if (done && job.courier) this.#services.standby.settled(job.messageId);
    } else if (done) this.#queues.acknowledge(entry);
    else if (!isRunning(job.stored.task.state)) this.#queues.release(entry);
  }

  remove(job: TaskJob): void {
    if (this.#jobs.get(job.messageId) === job) this.#jobs.delete(job.messageId);
  }

  #accept(entry: Entry): void | Promise<void> {
    if (entry.deliveries === 1 && !entry.stored.task.handed) return this.#admit(entry);
    return this.#reconsider(entry).catch((error: unknown) =>
      this.#context.log.warn({ err: error }, "Could not read a task"),
    );
  }

  /**
   * A handed task has no entry, so a stand-in with no acknowledgement subject takes its place. `driver` is set for a
   * step, whose turn cannot wait for a slot.
   */
  #takeOffer(task: Task, input: string, driver?: string): boolean {
    const { work } = task;
    const { executor, admission } = this.#parts;
    if (!executor.quick || !this.puller.enabled || this.#jobs.has(work.message_id)) return false;
    const ahead = executor.clearsSoon(this.#claimingAhead + this.puller.backlog);
    if (driver ? !ahead : executor.load + this.#claimingAhead >= MAX_HANDED) return false;
    const offer = admission.check(work, task.offer ?? work.capability);
    if (offer instanceof ReachError) return false;
    const job = this.#hold(offer, { stored: { task, seq: 0, body: input }, ackSubject: "", deliveries: 1, behind: 0 });
    if (driver) job.courier = new Courier(this.#context, driver);
    if (ahead) void this.#claimAhead(job);
    else this.#line(job, HANDOVER_WAIT);
    return true;
  }

  /** A slot that stood idle during the claim would bound quick work at `capacity` tasks for each write. */
  async #claimAhead(job: TaskJob): Promise<void> {
    this.#claimingAhead++;
    await job.claim();
    this.#claimingAhead--;
    if (job.endedAt !== undefined) return;
    if (this.puller.enabled) this.#line(job, HANDOVER_WAIT);
    else this.#parts.executor.abort(job, handedBack());
  }

  #decline({ work, notify }: Task): void {
    if (notify) this.#context.peers.send(notify, { v: 1, type: "task_declined", id: work.message_id });
  }

  /** An entry that comes again says nothing of its task's present state. */
  async #reconsider(entry: Entry): Promise<void> {
    const { task } = entry.stored;
    if (this.#jobs.get(task.work.message_id)?.holds(entry)) return;
    const latest = await this.#context.store.read(task.work.message_id);
    if (!latest || isVoid(task, latest.task)) {
      // Whoever finished it may have died before saying so.
      if (latest && isFinished(latest.task.state)) this.#services.watch.notify(latest);
      this.#queues.acknowledge(entry);
    } else if (!isRunning(latest.task.state))
      await this.#admit({ ...entry, stored: { ...latest, body: entry.stored.body } });
    else this.#inBackground(entry, recover(this.#context, latest));
  }

  #admit(entry: Entry): void | Promise<void> {
    const { task } = entry.stored;
    const { work, generation } = task;
    const earlier = this.#jobs.get(work.message_id);
    if (earlier?.holds(entry)) return;
    if (earlier && earlier.stored.task.generation > generation) return this.discard(entry);
    if (earlier && earlier.endedAt === undefined && task.hold !== undefined && earlier.hold === task.hold) {
      return earlier.resumeWith(entry);
    }
    earlier?.drop(leaseLost());

    const offer = this.#parts.admission.check(work, task.offer ?? work.capability);
    if (offer instanceof ReachError) {
      const refuse = () =>
        this.#context.store.apply(entry.stored, { type: "refuse", generation, error: offer.toJSON() });
      const settled = offer.notStarted ? this.#services.placement.reroute(entry.stored) : refuse();
      return this.#inBackground(
        entry,
        settled.then(() => this.#isVoid(entry)),
      );
    }
    this.#line(this.#hold(offer, entry), MAX_UNSTARTED);
  }

  #hold(offer: Capability, entry: Entry): TaskJob {
    const job = new TaskJob(this.#context, this.#parts.executor, this, offer, entry);
    this.#jobs.set(job.messageId, job);
    this.keep(job, entry);
    this.#ticker.wake();
    return job;
  }

  #line(job: TaskJob, patience: number): void {
    if (!job.solo) job.deadline = performance.now() + patience;
    this.#parts.executor.admit(job);
  }

  async #isVoid({ stored: { task } }: Entry): Promise<boolean> {
    return isVoid(task, (await this.#context.store.read(task.work.message_id))?.task);
  }

  /** If it fails or leaves the entry alone, the entry comes again after a lease. */
  #inBackground(entry: Entry, becomesVoid: Promise<boolean>): void {
    becomesVoid.then(
      (done) => done && this.#queues.acknowledge(entry),
      (error: unknown) => this.#context.log.warn({ err: error }, "Could not settle a task"),
    );
  }

  #checkHeld(now: number): boolean {
    this.leases.flush();
    const pausedToo = now - this.#pausedCheckedAt > PAUSED_CHECK_EVERY;
    if (pausedToo) this.#pausedCheckedAt = now;
    for (const job of this.#jobs.values()) {
      const due = job.phase === "paused" ? pausedToo : job.phase === "running" && now - job.startedAt > 100;
      if (due) this.#check(job);
    }
    this.#jobs = young(this.#jobs);
    return this.#jobs.size > 0;
  }

  /** A job could start during the read. One that is handed back does not, and its write shows what became of it. */
  #onChanged(job: TaskJob | undefined): void {
    if (job?.startedAt === 0) this.#parts.executor.abort(job, handedBack());
    else if (job) this.#check(job);
  }

  /** Notices a cancel or a takeover whose notice did not arrive, and a cancelled ancestor. */
  #check(job: TaskJob): void {
    if (job.endedAt !== undefined || !this.#context.broker.connected) return;
    const { store } = this.#context;
    Promise.all([store.read(job.messageId), cancelledAncestor(this.#context, job.work)])
      .then(async ([stored, cancel]) => {
        if (stored) job.observe(cancel ? (await store.apply(stored, cancel)).stored : stored);
      })
      .catch((error: unknown) => job.log.warn({ err: error }, "Could not check on a task"));
  }
}
