import type { HopAttempt, HopSummary } from "../../protocol/reports.js";
import { isFinished, isRunning, type Task, type TaskState } from "../../protocol/task.js";
import { advanceSchema } from "../../protocol/workflow/log.js";
import { partiesTo } from "../tasks/view.js";
import { describeWork, type HopDraft, isoOf, outcomeOf, wasAnswered } from "./hop.js";

function summarizeTask(task: Task): HopSummary {
  return {
    ...describeWork(task.work),
    kind: task.kind ?? "task",
    state: task.state,
    agent: task.owner?.agent_id,
    reason: task.reason,
    attempt: task.attempt,
    started_at: isoOf(task.created_at),
    duration_ms: isFinished(task.state) ? task.updated_at - task.created_at : undefined,
    error: task.error,
    usage: task.usage,
  };
}

/** The states that a record stands for. One write may carry several. */
function statesOf(task: Task, previous: Task | undefined): TaskState[] {
  const { state, event } = task;
  if (!previous) return event === "submit" && state !== "pending" ? ["pending", state] : [state];
  if (event === "claim" && state === "ack_received") return ["delivered", state];
  const answered = event === "complete" || event === "ask" || (event === "fail" && wasAnswered(task.error));
  if (previous.state === "delivered" && answered) return ["ack_received", state];
  return state !== previous.state || event === "route" ? [state] : [];
}

function noteOn(task: Task, state: TaskState): string | undefined {
  if (state !== task.state) return undefined;
  if (state === "routing") return task.reason;
  if (task.event === "retry") return "retried on request";
  return task.error?.code;
}

function attemptsOf(records: Task[], now: number): HopAttempt[] {
  const attempts: HopAttempt[] = [];
  let open: HopAttempt | undefined;
  let queuedAt: number | undefined;
  for (const [at, task] of records.entries()) {
    const previous = records[at - 1];
    if (open && task.hold !== previous?.hold) {
      const superseded = isRunning(task.state);
      open.outcome = superseded ? "unknown" : outcomeOf(task.error);
      open.error = task.error;
      open.reached = open.outcome === "unknown" ? previous?.state !== "delivered" : open.outcome !== "refused";
      open = undefined;
    }
    if (!open && isRunning(task.state) && task.owner) {
      const start = queuedAt ?? task.updated_at;
      const { attempt, reason, timeout } = task;
      const times = { start_ms: start, queue_ms: Math.max(0, task.updated_at - start), run_ms: 0 };
      open = { attempt, agent: task.owner.agent_id, reason, timeout, reached: true, outcome: "running", ...times };
      attempts.push(open);
    }
    // The wait for a person's answer is not run time.
    if (open && isRunning(task.state))
      open.run_ms += Math.max(0, (records[at + 1]?.updated_at ?? now) - task.updated_at);
    queuedAt = task.state === "routing" ? (queuedAt ?? task.updated_at) : undefined;
  }
  return attempts;
}

/** A task's hop, from its records in order. */
export function taskHop(records: Task[], now: number): HopDraft | undefined {
  const last = records.at(-1);
  if (!last) return undefined;
  const events = records.flatMap((task, at) =>
    statesOf(task, records[at - 1]).map((state) => {
      const held = isRunning(state) || records[at - 1]?.hold !== undefined;
      const agent = held ? task.owner?.agent_id : undefined;
      return { state, at_ms: task.updated_at, attempt: task.attempt, agent, note: noteOn(task, state) };
    }),
  );
  // Sharing a finished task writes a record, and does not make it end later.
  const end = isFinished(last.state) ? (events.at(-1)?.at_ms ?? last.updated_at) : now;
  return {
    summary: summarizeTask({ ...last, updated_at: end }),
    step: last.on_end ? advanceSchema.safeParse(last.on_end).data?.task?.step : last.step,
    start: last.created_at,
    end,
    events,
    attempts: attemptsOf(records, now),
    parties: partiesTo(last),
    sampled: last.work.sampled,
  };
}
