import type { Write } from "../../broker/batch.js";
import { recordWrite } from "../../broker/task-store.js";
import { choreWrite } from "../../broker/writer.js";
import { AGENT_DEFAULTS } from "../../protocol/card.js";
import type { PlannedChore } from "../../protocol/chore.js";
import { ReachError } from "../../protocol/errors.js";
import { subjects } from "../../protocol/subjects.js";
import { isFinished, MAX_INLINE_ANSWER, type Question, type Task } from "../../protocol/task.js";
import { step } from "../../protocol/task-machine.js";
import { questionId } from "../../protocol/workflow/approval.js";
import type { Advance, LogEntry } from "../../protocol/workflow/log.js";
import { type KeyedId, type Start, Turn } from "../../protocol/workflow/turn.js";
import { idForKey } from "../tasks/submissions.js";
import { alertFor } from "./alerts.js";
import type { Run } from "./run-log.js";
import type { RunParts } from "./runs.js";
import { type Claimed, StepHandover } from "./step-handover.js";
import { loadResults } from "./step-results.js";
import { type Dispatch, dispatch } from "./steps.js";

/** A turn that is being decided, and is not yet stored. */
export interface Draft {
  turn: Turn;
  now: number;
  /** When the run's timer was due before this turn. */
  wakeAt: number | undefined;
  dispatches: Map<Start, Dispatch>;
  /** The results of handed steps that this turn takes in, and so must store. */
  results: HandedResult[];
}

/** A step's last record, which its owner has left to the driver. */
export interface HandedResult {
  write: Write;
  /** Set once it is stored. */
  seq?: number;
}

/** Stores one turn of a run: its log entry, its new tasks and its record, all or nothing. */
export class Committer {
  readonly handover: StepHandover;
  readonly #parts: RunParts;
  readonly #keyedId: KeyedId;

  constructor(parts: RunParts) {
    this.#parts = parts;
    this.handover = new StepHandover(parts);
    const { directory } = parts.context;
    this.#keyedId = (capability, key, tenant) => idForKey(tenant, directory.catalog.canonical(capability), key);
  }

  begin({ record, state, results }: Run): Draft {
    const now = this.#parts.context.clock.now();
    const turn = new Turn(record.task, state, results, now, this.#keyedId);
    // Until a step has begun, the timer for the deadline may not have been set.
    return {
      turn,
      now,
      wakeAt: state.head.planned === 0 ? undefined : state.wakeAt(now),
      dispatches: new Map(),
      results: [],
    };
  }

  /** Decides, loading what the decision needs. A step that cannot be sent has failed, which may decide more. */
  async decide(run: Run, { turn, dispatches }: Draft): Promise<void> {
    const via = this.#via(run);
    const ids = new Set<string>();
    const send = async (start: Start) => {
      const taken = ids.has(start.ref.id);
      ids.add(start.ref.id);
      try {
        dispatches.set(start, await dispatch(this.#parts, run, start, via, taken));
      } catch (error) {
        if (!(error instanceof ReachError) || error.retryable) throw error;
        return { ref: start.ref, error: error.toJSON() };
      }
    };
    for (;;) {
      const wanted = turn.decide();
      if (wanted.length > 0) await loadResults(this.#parts.context, run.results, wanted);
      const unsent = [...turn.starts.values()].filter((start) => !dispatches.has(start));
      const failures = (await Promise.all(unsent.map(send))).filter((failure) => failure !== undefined);
      for (const { ref, error } of failures) turn.end(ref, { error });
      if (wanted.length + failures.length === 0) return;
    }
  }

  /** Returns false if someone else wrote first. */
  async commit(run: Run, draft: Draft): Promise<boolean> {
    const { context, services } = this.#parts;
    const { store, blobs } = context;
    const { turn, now } = draft;
    const isNew = run.seq === 0;
    const sent = [...turn.starts.values()].flatMap((start) => draft.dispatches.get(start) ?? []);
    if (isNew) await this.#admit(sent);
    const next = await this.#nextRecord(run, draft);
    const output = turn.output && (await blobs.pack(turn.output, run.id));
    const entry: LogEntry = {
      v: 1,
      at: now,
      by: this.#self,
      header: isNew ? run.state.header : undefined,
      events: turn.events,
    };
    const logWrite = { subject: subjects.run(run.id), body: JSON.stringify(entry), expect: run.seq };

    const writes: Write[] = [];
    const records: [at: number, task: Task, body: string | undefined, previous: Task | undefined][] = [];
    const add = ({
      task,
      body,
      previous,
      writes: more = task && store.writesFor(undefined, task, { body }),
    }: Dispatch) => {
      if (task) records.push([writes.length, task, body, previous]);
      writes.push(...(more ?? []));
    };
    const { task, body } = run.record;
    // The first record comes before all else of the run, because the cleaner keeps what follows it.
    if (isNew) add({ task, body });
    const logAt = writes.push(logWrite) - 1;
    const resultsAt = writes.length;
    writes.push(...draft.results.map(({ write }) => write));
    const claims = await Promise.all(sent.map((one) => this.handover.offer(one)));
    const claimsAt = sent.map((one, n) => {
      const at = writes.length;
      add(claims[n] ? asClaimed(one, claims[n]) : one);
      return at;
    });
    if (next)
      add({ writes: store.writesFor(run.record, next, { body: output }), task: next, body: output, previous: task });
    writes.push(...this.#chores(run, draft).map(choreWrite));

    let first: number | undefined;
    try {
      first = await store.writer.commit(writes);
    } finally {
      for (const [n, at] of claimsAt.entries()) claims[n]?.settle(first && first + at);
    }
    if (first === undefined) return false;
    for (const [n, result] of draft.results.entries()) result.seq = first + resultsAt + n;
    run.state.journal.keep();
    Object.assign(run, { seq: first + logAt, writer: entry.by, weight: run.weight + logWrite.body.length });
    for (const [at, ...record] of records) {
      const stored = store.written(first + at, ...record);
      if (stored?.task.work.message_id === run.id) run.record = stored;
    }
    for (const { place } of isNew ? [] : sent) if (place) services.backlog.adjust(place.pool, 1);
    return true;
  }

  get #self(): string | undefined {
    return this.#parts.chores.taking ? this.#parts.context.address : undefined;
  }

  #via(run: Run): string | undefined {
    return run.lead ?? this.#self ?? run.writer;
  }

  /** Only a new run can be refused for a full queue. Later steps are accepted work. */
  async #admit(sent: Dispatch[]): Promise<void> {
    for (const { place, task } of sent) {
      if (!place || !task) continue;
      const limit = place.route?.card.backlog_limit ?? AGENT_DEFAULTS.backlog_limit;
      await this.#parts.services.backlog.admit(place.pool, limit, task.work.priority, async () => undefined);
    }
  }

  /** The run's record after this turn, if it must change. */
  async #nextRecord({ id, record: { task }, state }: Run, { turn, now }: Draft): Promise<Task | undefined> {
    const { head, waiting } = state;
    if (isFinished(task.state) || task.attempt !== head.round) return undefined;
    if (head.phase === "ended") {
      const { state: ending = "completed", error } = head.stop ?? {};
      return step(task, { type: "advance", state: ending, error, usage: state.usage }, now);
    }
    const questions: Question[] = [];
    for (const waiter of waiting) {
      const question = questionId(waiter.step.name, waiter.gate);
      const asked = turn.questions.get(question);
      const known = task.questions?.find((one) => one.id === question);
      if (asked)
        questions.push({ id: question, question: await this.#parts.context.blobs.pack(asked, id, MAX_INLINE_ANSWER) });
      else if (known) questions.push(known);
    }
    const idle = state.isDelayed(now) ? "pending" : "ack_received";
    const shown = questions.some(({ answer }) => answer === undefined) ? "input_required" : idle;
    if (shown === task.state && turn.questions.size === 0) return undefined;
    return step(task, { type: "advance", state: shown, questions }, now);
  }

  #chores(run: Run, { turn, now, wakeAt: before }: Draft): PlannedChore[] {
    const { state, id } = run;
    const look: Advance = { v: 1, kind: "advance", run: id };
    const chores: PlannedChore[] = [];
    if (turn.more) chores.push({ chore: { ...look, via: this.#via(run) } });
    const wakeAt = state.wakeAt(now);
    if (wakeAt !== undefined && wakeAt !== before)
      chores.push({ chore: look, timer: { name: `run-${id}`, at: wakeAt + 1 } });
    if (turn.ending?.state === "failed") chores.push({ chore: alertFor(run, turn.ending) });
    if (state.header.report && (turn.ending || turn.output)) chores.push({ chore: state.header.report });
    return chores;
  }
}

function asClaimed({ body }: Dispatch, { task, owner }: Claimed): Dispatch {
  const write = recordWrite({ task, body, seq: 0 });
  write.standby = { id: task.work.message_id, owner };
  return { writes: [write], task, body };
}
