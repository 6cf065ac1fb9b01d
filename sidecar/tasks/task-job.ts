import type { Entry } from "../../broker/queues.js";
import type { StoredTask } from "../../broker/task-store.js";
import type { Capability } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { handedBack } from "../../protocol/handover.js";
import { digest } from "../../protocol/names.js";
import type { Payload } from "../../protocol/payload.js";
import { isFinished, MAX_INLINE_ANSWER, MAX_QUESTIONS, type Task } from "../../protocol/task.js";
import type { OwnerChange } from "../../protocol/task-machine.js";
import type { Usage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import type { Executor } from "../execution/executor.js";
import { Job, type Outcome } from "../execution/job.js";
import type { CatchUp } from "./catch-up.js";
import type { Courier } from "./courier.js";
import { preflight } from "./preflight.js";
import { Progress, type Report } from "./progress.js";

export const leaseLost = (): ReachError =>
  new ReachError("OUTCOME_UNKNOWN", "This attempt lost its lease, and the task has gone on without it.");

/** What a task's job needs from the worker that holds it. */
export interface TaskHost {
  readonly pool: string;
  /** The agent is in this process, so having the task and acknowledging it are one step. */
  readonly embedded: boolean;
  readonly catchUp: CatchUp;
  /** For an entry that is void. */
  discard(entry: Entry): void;
  /** The entry's lease must be kept from now on. */
  keep(job: TaskJob, entry: Entry): void;
  /** The job no longer needs its entry. `done`: nor does anyone else. */
  letGo(job: TaskJob, entry: Entry, done: boolean): void;
  remove(job: TaskJob): void;
}

/** After this many owners have died with a task, it runs alone, so that it cannot take other tasks down again. */
const LOSSES_BEFORE_SOLO = 2;

/** A task at the sidecar that pulled it: claim, run, store the outcome, and only then acknowledge the entry. */
export class TaskJob extends Job {
  readonly durable = true;
  timeout: NonNullable<Task["timeout"]>;
  stored: StoredTask;
  /** Set once the claim is stored. */
  hold: number | undefined;
  /** Set for a handed step. */
  courier: Courier | undefined;

  readonly #host: TaskHost;
  #claimSentAt = 0;
  #entry: Entry | undefined;
  /** Writes go one at a time, each on top of the last. */
  #writes: Promise<unknown> | undefined;
  #gathered: Progress | undefined;
  #dropped = false;
  #asked: Map<string, number> | undefined;
  #onAnswers: (() => void)[] | undefined;

  constructor(context: Context, executor: Executor, host: TaskHost, offer: Capability, entry: Entry) {
    const { task } = entry.stored;
    super(context, executor, task.work, offer);
    this.#host = host;
    this.#entry = entry;
    this.stored = entry.stored;
    if (entry.stored.seq === 0) this.rank -= 0.5;
    this.solo = (task.losses ?? 0) >= LOSSES_BEFORE_SOLO;
    const { timeout: ms, timeout_layer: layer = "request", min_timeout: least = 0 } = task.terms ?? {};
    this.timeout = ms === undefined ? context.directory.timeoutFor(host.pool, offer) : { ms, layer };
    if (least > this.timeout.ms) this.timeout = { ms: least, layer };
  }

  /** Its questions are answered, and this entry lets it go on once it has a slot again. */
  resumeWith(entry: Entry): Promise<void> {
    // In turn, because the handler may be storing another question just now.
    return this.#inTurn(async () => {
      if (this.holds(entry)) return;
      if (this.stored.task.generation > entry.stored.task.generation) return this.#host.discard(entry);
      if (entry.stored.seq > this.stored.seq) this.stored = entry.stored;
      this.#pause();
      this.#entry = entry;
      if (this.endedAt !== undefined) return this.#letGo();
      this.#host.keep(this, entry);
      this.executor.admit(this);
    });
  }

  /** Whether this is a redelivery of the entry in hand. */
  holds(entry: Entry): boolean {
    const own = this.#entry?.stored;
    return own !== undefined && own.seq > 0 && own.task.generation === entry.stored.task.generation;
  }

  begin(): void {
    if (this.#claimedAhead) this.#run();
    else void this.claim();
  }

  /** A job that has a slot goes on to run. One that has none is left to be admitted. */
  claim(): Promise<void> {
    const entry = this.#entry;
    // A question that is stored before the claim's turn pauses the job again.
    return this.#inTurn(async () => (this.#entry === entry ? this.#claim() : undefined)).catch((error: unknown) => {
      this.log.warn({ err: error }, "Could not start a task");
      this.drop(ReachError.from(error));
    });
  }

  /** Its claim is stored, and it waits for a slot to start in. */
  get #claimedAhead(): boolean {
    return this.hold !== undefined && this.startedAt === 0;
  }

  /** Stops without writing: the task is no longer, or never became, ours to end. */
  drop(reason: ReachError): void {
    this.#dropped = true;
    this.executor.abort(this, reason);
  }

  /** Takes in a fresh read of the record, and stops if it shows that the claim has gone. */
  observe(stored: StoredTask): void {
    if (stored.seq < this.stored.seq) return;
    this.stored = stored;
    if (this.hold === undefined || stored.task.hold === this.hold) return;
    const { state, error } = stored.task;
    const lost = leaseLost();
    this.drop(error && (state === "cancelled" || state === "expired") ? ReachError.fromInfo(error) : lost);
  }

  report(outcome: Outcome): void {
    const write = async () => {
      if (this.work.budgets) await this.context.ledger.settled();
      if (this.#dropped || this.hold === undefined) return;
      if (this.#claimedAhead) await this.#write({ type: "fail", error: handedBack().toJSON() });
      else if (outcome instanceof ReachError) await this.#write({ type: "fail", error: outcome.toJSON() });
      else await this.#write({ type: "complete" }, await this.#pack(outcome));
    };
    this.#inTurn(write)
      .catch((error: unknown) => this.log.error({ err: error }, "Could not store a task's outcome"))
      .then(() => {
        this.#letGo();
        this.#host.remove(this);
      });
  }

  /** Resolves once the outcome, if there is one yet, is stored. */
  async recall(): Promise<void> {
    this.courier?.recall();
    if (this.endedAt !== undefined) await this.#writes;
  }

  acknowledge(): void {
    if (this.stored.task.state !== "delivered") return;
    this.#inTurn(() => this.#write({ type: "acknowledge" })).catch(() => undefined);
  }

  emit(chunk: Payload): Promise<void> {
    return this.#progress.emit(chunk);
  }

  remember(memo: string): Promise<void> {
    return this.#progress.remember(memo);
  }

  protected addUsage(usage: Usage): void {
    this.#progress.addUsage(usage);
  }

  async ask(question: Payload, id = this.#questionId(question)): Promise<Payload> {
    const answerTo = () => this.stored.task.questions?.find((one) => one.id === id)?.answer;
    await this.#inTurn(async () => {
      if (answerTo() !== undefined || this.endedAt !== undefined) return;
      if (id.length > 128 || (this.stored.task.questions?.length ?? 0) >= MAX_QUESTIONS) {
        throw new ReachError(
          "INVALID_INPUT",
          `A task may ask ${MAX_QUESTIONS} questions, with ids of up to 128 characters.`,
        );
      }
      const packed = await this.context.blobs.pack(question, this.messageId, MAX_INLINE_ANSWER);
      await this.#write({ type: "ask", question: { id, question: packed } });
      if (this.stored.task.state !== "input_required") return;
      // The attempt's time stands still while a person thinks.
      if (this.deadline !== Infinity)
        this.timeout = { ...this.timeout, ms: Math.max(1, Math.round(this.deadline - performance.now())) };
      this.deadline = Infinity;
      this.#pause();
    });
    for (let answer = answerTo(); ; answer = answerTo()) {
      if (this.abortReason) throw this.abortReason;
      if (answer !== undefined && this.deadline !== Infinity) return this.context.blobs.unpack(answer);
      await new Promise<void>((resume) => {
        this.#onAnswers = [...(this.#onAnswers ?? []), resume];
        this.onAbort(() => resume());
      });
    }
  }

  /** The same question gets the same id in every attempt, so a later one finds the recorded answer. */
  #questionId(question: Payload): string {
    const hash = digest(question.line).slice(0, 8);
    this.#asked ??= new Map();
    const times = (this.#asked.get(hash) ?? 0) + 1;
    this.#asked.set(hash, times);
    return times === 1 ? hash : `${hash}-${times}`;
  }

  async #claim(): Promise<void> {
    const { store, self } = this.context;
    const generation = this.#entry?.stored.task.generation ?? 0;
    const resumes = this.hold;
    const checking = preflight(this.context, this.stored, this.offer, resumes !== undefined);
    const { input = this.input, veto } = checking instanceof Promise ? await checking : checking;
    this.input = input;
    if (this.endedAt !== undefined) return;
    this.deadline = Infinity;
    const { timeout } = this;
    const [idempotent, acknowledged] = [this.offer.idempotent, this.#host.embedded];
    const change = veto ?? { type: "claim", generation, owner: self, idempotent, timeout, acknowledged, resumes };
    this.#claimSentAt = performance.now();
    const { stored, applied } = await store.apply(this.stored, change, {
      persistent: true,
      through: this.courier?.deliver,
    });
    if (!applied || veto || isFinished(stored.task.state)) {
      this.observe(stored);
      // It was queued again with the claim still in force, so another entry will resume it.
      if (resumes !== undefined && stored.task.hold === resumes) return this.#pause();
      return this.drop(new ReachError("CANCELLED", "The task moved on before it could start here."));
    }
    const seen = this.stored;
    this.stored = stored;
    this.hold = stored.task.hold;
    // A cancel can be read before the claim's answer has come.
    if (seen.seq > stored.seq) this.observe(seen);
    this.attempt = stored.task.attempt;
    this.memo = stored.task.memo;
    this.resumeOnly = stored.task.resume_only === true;
    if (resumes === undefined) return this.phase === "preparing" ? this.#run() : undefined;
    this.deadline = performance.now() + timeout.ms;
    if (this.endedAt === undefined) this.phase = "running";
    for (const resume of this.#onAnswers?.splice(0) ?? []) resume();
  }

  #run(): void {
    // After so long a stall it may have been taken over, and the notice lost with the connection.
    const stale = this.stored.task.handed && performance.now() - this.#claimSentAt > this.context.settings.lease;
    if (stale) return this.executor.abort(this, handedBack());
    const reading = this.#host.catchUp.since(Math.max(this.#claimSentAt, this.context.peers.heardAt));
    if (reading) return void reading.then(() => this.#run());
    this.deadline = performance.now() + this.timeout.ms;
    this.executor.execute(this);
  }

  get #progress(): Progress {
    this.#gathered ??= new Progress(
      {
        ended: () => this.endedAt !== undefined,
        inTurn: (write) =>
          this.#inTurn(write).catch((error: unknown) => this.executor.abort(this, ReachError.from(error))),
        store: (report) => this.#storeProgress(report),
      },
      this.context.blobs.inlineLimit,
    );
    return this.#gathered;
  }

  async #storeProgress({ chunks, usage, memo }: Report): Promise<void> {
    if (this.#dropped) return;
    if (this.stored.task.state === "delivered") await this.#write({ type: "acknowledge" });
    const lines = await Promise.all(chunks.map((chunk) => this.#pack(chunk)));
    await this.#write({ type: "progress", usage, memo, streamed: lines.length > 0 }, lines.join("\n") || undefined);
  }

  /** A result is worth waiting for storage to come back, or it would have to be made again. */
  async #pack(payload: Payload): Promise<string> {
    for (;;) {
      try {
        return await this.context.blobs.pack(payload, this.messageId);
      } catch (error) {
        if (this.context.closed.aborted || this.context.broker.nc.isClosed() || this.#dropped) throw error;
      }
    }
  }

  async #write(change: OwnerChange, body?: string): Promise<void> {
    const owned = { ...change, hold: this.hold ?? -1 };
    const { stored, applied } = await this.context.store.apply(this.stored, owned, {
      body,
      persistent: true,
      through: this.courier?.deliver,
    });
    if (applied) this.stored = stored;
    else this.observe(stored);
  }

  #inTurn(write: () => Promise<void>): Promise<void> {
    // A handler starts inside the claim's turn, so even the first write must not begin before its turn is recorded.
    const turn = (this.#writes ?? Promise.resolve()).then(write, write);
    this.#writes = turn;
    return turn;
  }

  #pause(): void {
    this.#letGo();
    this.executor.pause(this);
  }

  #letGo(): void {
    const entry = this.#entry;
    this.#entry = undefined;
    const { task } = this.stored;
    if (entry) this.#host.letGo(this, entry, isFinished(task.state) || task.generation > entry.stored.task.generation);
  }
}
