import type { StoredTask } from "../../broker/task-store.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { isFinished, isRunning, type Task } from "../../protocol/task.js";
import type { Usage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import type { Executor, Runner } from "../execution/executor.js";
import type { Job, Outcome } from "../execution/job.js";
import type { Link } from "../links/link.js";
import { waitUntil } from "../wait-until.js";
import { CallLog, type CallNote } from "./call-log.js";
import { Meter } from "./meter.js";
import { flushSpans } from "./otlp.js";
import { Spans } from "./spans.js";

/** A caller can ask for any name, so one that no agent offers is not made a label. */
const UNROUTED = "(none)";
const LAST_WRITES = 2000;

type ObserverHost = Omit<Context, "observer">;

/** Where the core reports what it does. It feeds the journeys of calls, statistics, run time and spans. */
export class Observer {
  readonly meter: Meter;
  readonly calls: CallLog;
  readonly spans: Spans;
  readonly #host: ObserverHost;

  constructor(host: ObserverHost) {
    this.#host = host;
    this.meter = new Meter(host);
    this.calls = new CallLog(host);
    this.spans = new Spans(host.self.agent_id);
    host.store.onCreate = ({ work }) => this.spans.sending(work, "submit");
    host.store.listeners.push((stored, previous) => this.#taskChanged(stored, previous));
    host.ledger.listeners.push((charge) => this.meter.spent(charge));
    host.router.onEject = (card) => this.meter.ejected(card.agent_id);
  }

  /** The link as the executor should use it. */
  around(link: Link): Runner {
    const run = (job: Job) => link.run(job);
    return {
      resumes: link.resumes,
      run: (job) => {
        this.meter.wake();
        if (!job.durable && job.work.sampled) this.calls.changed(job);
        return this.spans.processing(job, run);
      },
    };
  }

  watch(executor: Executor): void {
    this.meter.executor = executor;
    executor.listeners.push((job, outcome) => this.#ran(job, outcome));
  }

  /** `offer` is the tag that the last agent matched. A call has a note if it is sampled or has met trouble. */
  callEnded(work: Work, offer = UNROUTED, ms: number, note?: CallNote, error?: ReachError, usage?: Usage): void {
    this.meter.ended("call", offer, ms, error?.code);
    this.spans.end(work, error?.code);
    if (!note) return;
    if (note.deliveries > 1) this.meter.retried("call", offer, note.deliveries - 1);
    this.calls.ended(note, error, usage);
  }

  async close(): Promise<void> {
    const { ledger, broker } = this.#host;
    this.meter.close();
    this.calls.close();
    ledger.flush();
    let flushed = false;
    void flushSpans().then(() => {
      flushed = true;
    });
    await waitUntil(() => flushed && (ledger.idle || !broker.connected), LAST_WRITES);
  }

  #ran(job: Job, outcome: Outcome): void {
    const error = outcome instanceof ReachError ? outcome : undefined;
    const ms = job.runTime;
    this.meter.ran(job.capability, job.work.source_agent, ms, error?.code);
    if (!error?.notStarted) this.#host.ledger.recordTime(job, ms);
    if (!job.durable) this.calls.ran(job, error);
    this.spans.end(job, error?.code);
  }

  #taskChanged({ task }: StoredTask, previous: Task | undefined): void {
    const { work, state, error, kind = "task" } = task;
    if (!previous) this.spans.end(work, error?.code);
    const claims = task.event === "claim" || (task.event === "submit" && task.handed);
    if (claims && previous && isRunning(state)) {
      this.meter.waited(work.priority, Math.max(0, task.updated_at - previous.updated_at));
    }
    if (state === "pending" && (task.event === "fail" || task.event === "retry")) {
      this.meter.retried(kind, labelOf(task), 1);
    }
    if (!isFinished(state) || (previous && isFinished(previous.state))) return;
    const code = state === "completed" ? undefined : (error?.code ?? "INTERNAL");
    this.meter.ended(kind, labelOf(task), Math.max(0, task.updated_at - task.created_at), code);
    const shownByAttempt =
      task.owner?.incarnation === this.#host.self.incarnation && ["complete", "fail"].includes(task.event);
    if (kind === "run" || (previous && !shownByAttempt)) this.spans.settled(task);
  }
}

const labelOf = ({ offer, work, pool, kind }: Task): string => (pool || kind ? (offer ?? work.capability) : UNROUTED);
