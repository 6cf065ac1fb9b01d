import { setTimeout as sleep } from "node:timers/promises";
import type { StoredTask } from "../../broker/task-store.js";
import { ReachError } from "../../protocol/errors.js";
import { subjects } from "../../protocol/subjects.js";
import { isFinished } from "../../protocol/task.js";
import { questionId } from "../../protocol/workflow/approval.js";
import { edgesOf } from "../../protocol/workflow/compile.js";
import type { Context } from "../context.js";
import type { Origin } from "../requests.js";
import { openTask } from "../tasks/records.js";
import { viewOf } from "../tasks/view.js";
import type { Run, RunLog } from "./run-log.js";
import type { RunParts } from "./runs.js";
import { loadResults } from "./step-results.js";
import { type RunView, stepViewOf } from "./view.js";

/** A view is as large as the run, so changes that come close together share one. */
const FOLLOW_PAUSE = 50;

export async function openRun(context: Context, id: string, origin: Origin): Promise<StoredTask> {
  const stored = await openTask(context, id, origin);
  if (stored.task.kind === "run") return stored;
  throw new ReachError(
    "NOT_FOUND",
    `${id} is a task, not a run. Read it as a task, or use its parent_id if it is a step.`,
  );
}

/** Shows runs to their callers. It folds a copy of its own, so it never sees a turn that is not yet stored. */
export class Inspector {
  readonly #parts: RunParts;
  readonly #log: RunLog;

  constructor(parts: RunParts, log: RunLog) {
    this.#parts = parts;
    this.#log = log;
  }

  async read({ task }: StoredTask, known?: Run): Promise<Run> {
    const run = await this.#log.read(task.work.message_id, known);
    if (run) return run;
    throw new ReachError("NOT_FOUND", `The steps of the run ${task.work.message_id} have passed the mesh's retention.`);
  }

  async inspect(id: string, origin: Origin, withResults: boolean): Promise<RunView> {
    return this.#view(await this.#readBoth(await openRun(this.#parts.context, id, origin)), withResults);
  }

  async *follow(given: string, origin: Origin): AsyncGenerator<RunView> {
    const { context, services } = this.#parts;
    const record = await openRun(context, given, origin);
    const id = record.task.work.message_id;
    const watcher = services.watch.start(id, true, origin.signal);
    const bell = context.broker.listen(subjects.bell(subjects.run(id)), watcher.wake);
    try {
      let run: Run | undefined;
      for (let shown = ""; ; await watcher.next(Infinity)) {
        run = await this.#readBoth(record, run);
        const version = `${run.seq} ${run.record.seq}`;
        if (version !== shown) yield await this.#view(run, false);
        shown = version;
        const { phase, round } = run.state.head;
        if (phase === "ended" && isFinished(run.record.task.state) && round === run.record.task.attempt) return;
        await sleep(FOLLOW_PAUSE);
      }
    } finally {
      bell.unsubscribe();
      watcher.stop();
    }
  }

  /** A commit between the reads of the log and the record would show a finished run with a step still running. */
  async #readBoth(record: StoredTask, known?: Run): Promise<Run> {
    const run = await this.read(record, known);
    return run.record.seq > run.seq ? this.read(record, run) : run;
  }

  async #view({ record, state, results }: Run, withResults: boolean): Promise<RunView> {
    const { context } = this.#parts;
    const task = await viewOf(context, withResults ? record : { ...record, body: undefined });
    const steps = [];
    for (const stepState of state.steps.values()) {
      const step = stepViewOf(state, stepState);
      const asked = state.waiting.has(stepState) ? questionId(step.name, stepState.gate) : undefined;
      step.question = task.questions?.find((question) => question.id === asked)?.question;
      if (withResults && (stepState.status === "completed" || stepState.kept)) {
        await loadResults(context, results, results.missing([step.name]));
        step.result = results.of(step.name);
      }
      steps.push(step);
    }
    const { workflow, header, head } = state;
    const input = withResults ? results.input : undefined;
    const usage = task.usage ?? state.usage;
    return {
      ...task,
      usage,
      workflow: workflow.name,
      version: header.version,
      phase: head.phase,
      input,
      steps,
      edges: edgesOf(workflow),
    };
  }
}
