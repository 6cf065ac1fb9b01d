import { queueFull, shareOfQueue } from "../../protocol/admission.js";
import type { AgentSpec } from "../../protocol/card.js";
import { formatDuration } from "../../protocol/duration.js";
import { ReachError } from "../../protocol/errors.js";
import { Payload } from "../../protocol/payload.js";
import type { Link } from "../links/link.js";
import { Ticker } from "../ticker.js";
import { young } from "../young.js";
import { cannotResume, type Job, type Outcome } from "./job.js";
import { RateLimit } from "./rate-limit.js";
import { WaitingLine } from "./waiting-line.js";

/** Preemptible work that is done sooner than this is not worth interrupting. */
const PREEMPTION_GRACE = 100;
/** How long a handler that was told to stop keeps its slot. One that ignores its signal must not keep it for ever. */
const WIND_DOWN = 1000;

/** About the time of one write under load. */
const QUICK_RUN = 5;
/** A claimed task is in doubt if its agent dies, so few are claimed ahead of a slot, however quick they are. */
const MAX_AHEAD_PER_SLOT = 16;

/** Stored tasks, which wait at the broker and not here. */
export interface TaskSource {
  /** Work below this priority must wait: more urgent tasks are being fetched. */
  readonly gate: number;
  /** There may be room. */
  wake(): void;
}

export interface Runner extends Pick<Link, "resumes"> {
  run(job: Job): ReturnType<Link["run"]>;
}

/** Decides what runs on the agent and when, for calls and tasks alike: slots, priority, timeouts and preemption. */
export class Executor {
  source: TaskSource = { gate: 0, wake() {} };
  /** Called for each job that reached the agent. */
  readonly listeners: ((job: Job, outcome: Outcome) => void)[] = [];

  readonly #spec: AgentSpec;
  readonly #link: Runner;
  readonly #rate: RateLimit | undefined;
  readonly #preempts: boolean;
  readonly #waiting = new WaitingLine();
  #slots = new Set<Job>();
  readonly #paused = new Set<Job>();
  readonly #ticker = new Ticker(20, (now) => this.#tick(now));
  #lent = 0;
  #soloists = 0;
  #dispatching = false;
  #meanRunMs = 1000;
  #lastEndedAt = 0;

  constructor(spec: AgentSpec, link: Runner) {
    this.#spec = spec;
    this.#link = link;
    this.#rate = spec.rate_limit && new RateLimit(spec.rate_limit);
    this.#preempts = spec.capabilities.some((offer) => offer.preemptible);
  }

  get busySlots(): number {
    return this.#slots.size;
  }

  /** Work takes less time here than a trip through a queue does. */
  get quick(): boolean {
    return this.#meanRunMs < QUICK_RUN;
  }

  /** Whether a job that comes after `others` would wait for a slot no longer than a write takes. */
  clearsSoon(others: number): boolean {
    if (this.#rate || this.#soloists > 0) return false;
    if (this.#free(false) <= 0 && this.#isHeldUp) return false;
    const rounds = (this.load + others) / this.#spec.capacity;
    return rounds < MAX_AHEAD_PER_SLOT && rounds * this.#meanRunMs < QUICK_RUN;
  }

  /** The mean knows nothing of a handler that has yet to end. A slot that waits for its claim is not held up. */
  get #isHeldUp(): boolean {
    const recently = performance.now() - QUICK_RUN;
    if (this.#lastEndedAt >= recently) return false;
    for (const { phase, startedAt } of this.#slots) if (phase === "running" && startedAt < recently) return true;
    return false;
  }

  get load(): number {
    return this.#slots.size + this.#waiting.size;
  }

  get waiting(): Job[] {
    return this.#waiting.all();
  }

  /** The jobs whose handlers are alive. */
  get held(): Job[] {
    return [...this.#slots, ...this.#paused].filter((job) => job.endedAt === undefined);
  }

  admit(job: Job): void {
    this.#ticker.wake();
    if (job.solo) this.#soloists++;
    this.#paused.delete(job);
    job.phase = "waiting";
    if (this.#waiting.size === 0 && this.#mayStart(job)) return this.#start(job);
    const { priority } = job.work;
    const ahead = this.#waiting.size - Math.max(0, this.#free(job.nested));
    if (!job.durable && ahead >= shareOfQueue(this.#spec.queue_limit, priority) && !this.#victim(priority)) {
      const wait = Math.ceil((this.#meanRunMs * (ahead + 1)) / this.#spec.capacity);
      return this.abort(job, queueFull(`The agent ${this.#spec.agent_id}`, ahead, priority, wait));
    }
    this.#waiting.add(job);
    this.dispatch();
  }

  /** How many tasks of this kind could start now, counting slots that they could take by preemption. */
  room(nested: boolean, priority: number): number {
    if (this.#soloists > 0 && !nested) return 0;
    let room = this.#free(nested);
    if (this.#preempts) for (const job of this.#slots) if (this.#yieldsTo(job, priority)) room++;
    room = Math.min(room, this.#rate?.room(performance.now()) ?? room);
    return room <= 0
      ? 0
      : room - this.#waiting.all(priority).filter((job) => job.nested === nested && job.rank >= priority).length;
  }

  /** Lets the task source look first, then starts whatever may start. */
  dispatch(): void {
    this.source.wake();
    this.startWaiting();
  }

  startWaiting(): void {
    if (this.#dispatching || this.#waiting.size === 0) return;
    this.#dispatching = true;
    while (this.#free(this.#waiting.nested > 0) > 0 && this.#rate?.room(performance.now()) !== 0) {
      const job = this.#waiting.find(this.source.gate, this.#mayStart);
      if (!job) break;
      this.#waiting.remove(job);
      this.#start(job);
    }
    if (this.#preempts) this.#preempt();
    this.#dispatching = false;
  }

  /** Hands a prepared job to the agent. */
  execute(job: Job): void {
    if (job.endedAt !== undefined) return;
    job.phase = "running";
    job.startedAt = performance.now();
    let result: Payload | Promise<Payload>;
    try {
      if (job.resumeOnly && !this.#link.resumes) {
        throw cannotResume();
      }
      result = this.#link.run(job);
    } catch (error) {
      return this.#finish(job, ReachError.from(error, "AGENT_ERROR"));
    }
    if (result instanceof Payload) return this.#finish(job, result);
    result.then(
      (payload) => this.#finish(job, payload),
      (error: unknown) => this.#finish(job, ReachError.from(error, "AGENT_ERROR")),
    );
  }

  /** Ends a job from outside, in any phase. */
  abort(job: Job, reason: ReachError): void {
    if (job.endedAt !== undefined) return;
    this.#end(job, reason);
    job.interrupt(reason);
    if (job.phase !== "running") this.#release(job);
  }

  /** Frees the slot of a job that waits for a person. `admit` it again to go on. */
  pause(job: Job): void {
    if (job.phase === "paused" || job.endedAt !== undefined) return;
    this.#release(job);
    job.phase = "paused";
    job.pausedAt = performance.now();
    this.#paused.add(job);
  }

  lend(job: Job, change: 1 | -1): void {
    job.awaitedChildren += change;
    if (job.awaitedChildren !== Math.max(change, 0) || !this.#slots.has(job)) return;
    this.#lent += change;
    if (change > 0) this.dispatch();
  }

  close(): void {
    this.#ticker.stop();
  }

  #free(nested: boolean): number {
    return this.#spec.capacity - this.#slots.size + (nested ? this.#lent : 0);
  }

  readonly #mayStart = (job: Job): boolean => {
    if (job.rank < this.source.gate || this.#free(job.nested) <= 0 || this.#rate?.room(performance.now()) === 0)
      return false;
    if (this.#soloists === 0 || !job.durable || job.nested) return true;
    return ![...this.#slots].some((other) => other.durable && !other.nested && (other.solo || job.solo));
  };

  #start(job: Job): void {
    job.phase = "preparing";
    if (job.pausedAt !== undefined) job.pausedFor += performance.now() - job.pausedAt;
    job.pausedAt = undefined;
    this.#slots.add(job);
    if (job.awaitedChildren > 0) this.#lent++;
    this.#rate?.spend(performance.now());
    job.begin();
  }

  #finish(job: Job, outcome: Outcome): void {
    if (job.endedAt === undefined) this.#end(job, outcome instanceof Payload ? job.checkResult(outcome) : outcome);
    this.#release(job);
  }

  #end(job: Job, outcome: Outcome): void {
    job.endedAt = performance.now();
    job.report(outcome);
    if (job.startedAt === 0) return;
    this.#lastEndedAt = job.endedAt;
    this.#meanRunMs += (job.endedAt - job.startedAt - this.#meanRunMs) / 8;
    for (const listener of this.listeners) listener(job, outcome);
  }

  #release(job: Job): void {
    if (job.phase === "released") return;
    if (job.phase === "paused") this.#paused.delete(job);
    else {
      if (job.phase === "waiting") this.#waiting.remove(job);
      else if (this.#slots.delete(job) && job.awaitedChildren > 0) this.#lent--;
      if (job.solo) this.#soloists--;
    }
    job.phase = "released";
    this.dispatch();
  }

  #yieldsTo(job: Job, priority: number): boolean {
    if (!job.offer.preemptible || job.work.priority >= priority || job.endedAt !== undefined) return false;
    // A parent that waits may be waiting for the very job that wants its slot.
    return job.phase === "running" && job.awaitedChildren === 0 && performance.now() - job.startedAt > PREEMPTION_GRACE;
  }

  /** The least urgent, and among those the one that loses the least work. */
  #victim(priority: number): Job | undefined {
    if (!this.#preempts) return undefined;
    const candidates = [...this.#slots].filter((job) => this.#yieldsTo(job, priority));
    return candidates.sort((a, b) => a.work.priority - b.work.priority || b.startedAt - a.startedAt)[0];
  }

  #preempt(): void {
    if (this.#rate?.room(performance.now()) === 0) return;
    let freeing = [...this.#slots].filter((job) => job.endedAt !== undefined).length;
    for (const job of this.#waiting.all(this.source.gate)) {
      if (this.#free(job.nested) > 0 || freeing-- > 0) continue;
      const victim = this.#victim(job.work.priority);
      if (!victim) return;
      this.abort(victim, new ReachError("PREEMPTED", `Interrupted for work of priority ${job.work.priority}.`));
    }
  }

  #tick(now: number): boolean {
    for (const job of this.#slots) {
      if (job.endedAt === undefined) {
        if (now >= job.deadline) this.abort(job, this.#timedOut(job));
      } else if (now - job.endedAt > WIND_DOWN) this.#release(job);
    }
    for (const job of this.#waiting.all()) if (now >= job.deadline) this.abort(job, this.#timedOut(job));
    this.#slots = young(this.#slots);
    this.dispatch();
    return this.load > 0 || this.#rate?.idle === false;
  }

  #timedOut(job: Job): ReachError {
    const agent = this.#spec.agent_id;
    if (job.startedAt === 0) {
      const detail = `The call expired before ${agent} could start it. Raise \`timeout\`, or add capacity.`;
      return new ReachError("EXPIRED", detail, { notStarted: true });
    }
    const limit = formatDuration(job.deadline - job.startedAt);
    return new ReachError("TIMEOUT", `${agent} did not finish within ${limit}. Raise \`timeout\` if it needs longer.`);
  }
}
