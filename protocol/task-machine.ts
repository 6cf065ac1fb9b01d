import type { PlannedChore } from "./chore.js";
import { formatDuration } from "./duration.js";
import type { ErrorInfo } from "./errors.js";
import { DEFAULT_TTL } from "./options.js";
import { explainFinal, mayRepeat, type RetryTerms, refusalDelay, retryDelay, spendsNoAttempt } from "./retry.js";
import type { Member } from "./subjects.js";
import { isFinished, isNested, isRunning, outcomeOf, type Question, type Task } from "./task.js";
import { addUsage, type Usage } from "./usage.js";

/** People take longer than queues do. */
export const DEFAULT_ANSWER_WAIT = 7 * 86_400_000;

interface Claim {
  type: "claim";
  generation: number;
  owner: Member;
  idempotent: boolean;
  timeout: NonNullable<Task["timeout"]>;
  acknowledged: boolean;
  /** The hold of a paused handler that still lives in the claiming sidecar. */
  resumes?: number;
}

/** What the holder of a claim may say. */
export type OwnerChange =
  | { type: "acknowledge" }
  | { type: "progress"; streamed?: boolean; usage?: Usage; memo?: string }
  | { type: "ask"; question: Question }
  | { type: "complete" }
  | { type: "fail"; error: ErrorInfo; lost?: boolean };

export type TaskChange =
  | Claim
  | (OwnerChange & { hold: number })
  | { type: "route"; generation: number; pool: string; reason: string; offer?: string }
  | { type: "refuse"; generation: number; error: ErrorInfo }
  | { type: "answer"; questionId: string; answer: string; pool: string }
  | { type: "cancel"; reason: string }
  | ({ type: "advance" } & Pick<Task, "state" | "error" | "questions" | "usage">)
  | { type: "expire" }
  | { type: "retry" }
  | { type: "share"; caller: string }
  | { type: "promote" }
  | { type: "carry" };

/** A task's first record: in a pool's queue, or pending until its delay has passed. */
export function newTask(
  draft: Pick<Task, "work" | "terms">,
  start: { pool: string; reason: string; offer?: string } | { delay: number },
  now: number,
): Task {
  const queued = "pool" in start ? start : undefined;
  const due = "delay" in start ? now + start.delay : undefined;
  return {
    v: 1,
    work: draft.work,
    terms: draft.terms,
    state: queued ? "routing" : "pending",
    event: "submit",
    created_at: now,
    updated_at: now,
    expires_at: (due ?? now) + ttlOf(draft),
    due_at: due,
    generation: 1,
    pool: queued?.pool,
    reason: queued?.reason,
    offer: queued?.offer,
    attempt: 0,
  };
}

/** A run's first record. A run has no queue, owner or expiry of its own: its log decides what becomes of it. */
export const newRunTask = (draft: Pick<Task, "work" | "terms">, now: number): Task => ({
  ...newTask(draft, { delay: 0 }, now),
  kind: "run",
  state: "ack_received",
  due_at: undefined,
  attempt: 1,
});

/** The task after a change, or undefined if the change no longer applies. Store the result before acting on it. */
export function step(task: Task, change: TaskChange, now: number): Task | undefined {
  const fields = changedFields(task, change, now);
  return fields && { ...task, ...fields, event: change.type, updated_at: now };
}

type Fields = Partial<Task> | undefined;

function changedFields(task: Task, change: TaskChange, now: number): Fields {
  if (change.type === "share") return share(task, change.caller);
  if (change.type === "retry") return reopen(task, now);
  if (isFinished(task.state)) return undefined;
  if ("hold" in change) return change.hold === task.hold ? byOwner(task, change, now) : undefined;
  switch (change.type) {
    case "claim":
      return task.state === "routing" && task.generation === change.generation ? claim(task, change, now) : undefined;
    case "route":
      if (!awaitsRouting(task, change.generation)) return undefined;
      return {
        ...requeued(task, "routing"),
        pool: change.pool,
        reason: change.reason,
        offer: change.offer,
        due_at: undefined,
      };
    case "refuse":
      return awaitsRouting(task, change.generation) ? ended("failed", change.error) : undefined;
    case "answer":
      return answer(task, change, now);
    case "advance":
      return { state: change.state, error: change.error, questions: change.questions, usage: change.usage };
    case "cancel":
      return ended("cancelled", { code: "CANCELLED", detail: change.reason, retryable: false });
    case "expire":
      return isOverdue(task, now) ? ended("expired", expiry(task)) : undefined;
    case "promote":
      return isNested(task.work) ? undefined : promote(task);
    case "carry":
      return isRunning(task.state) ? undefined : requeued(task, task.state);
  }
}

export const isOverdue = (task: Task, now: number): boolean =>
  !isFinished(task.state) && !isRunning(task.state) && task.kind !== "run" && now >= task.expires_at;

export const ttlOf = (task: Pick<Task, "terms">): number => task.terms?.ttl ?? DEFAULT_TTL;

const awaitsRouting = (task: Task, generation: number): boolean =>
  task.generation === generation && (task.state === "pending" || task.state === "routing");

const requeued = (task: Task, state: Task["state"]): Partial<Task> => ({
  state,
  generation: task.generation + 1,
  handed: undefined,
});

const ended = (state: Task["state"], error?: ErrorInfo): Partial<Task> => ({ state, error, hold: undefined });

const retryTerms = (task: Task, idempotent = task.idempotent ?? false): RetryTerms => ({ ...task.terms, idempotent });

/** Picking up work that goes on elsewhere repeats nothing, so it needs no leave to retry. */
const canOnlyResume = (task: Task): boolean => task.memo !== undefined && !mayRepeat(retryTerms(task));

function claim(task: Task, change: Claim, now: number): Fields {
  const state = change.acknowledged ? "ack_received" : "delivered";
  const { owner, idempotent, timeout } = change;
  if (task.hold !== undefined) {
    if (change.resumes === task.hold) return { state: "ack_received", started_at: now, timeout };
    if (!mayRepeat(retryTerms(task)) && !task.memo) {
      const detail = `The handler that asked the question was lost with ${task.owner?.agent_id}. The answers are kept for a retry.`;
      return ended("failed", explainFinal({ code: "OUTCOME_UNKNOWN", detail, retryable: false }, retryTerms(task)));
    }
  }
  const attempt = task.unspent && !task.streamed ? task.attempt : task.attempt + 1;
  const hold = task.generation;
  const cleared = { unspent: undefined, streamed: undefined, error: undefined };
  const resume_only = task.resume_only ?? (task.hold !== undefined && canOnlyResume(task) ? true : undefined);
  return { state, owner, idempotent, timeout, attempt, hold, started_at: now, resume_only, ...cleared };
}

function byOwner(task: Task, change: OwnerChange, now: number): Fields {
  switch (change.type) {
    case "acknowledge":
      return task.state === "delivered" ? { state: "ack_received" } : undefined;
    case "progress":
      return {
        usage: change.usage ? addUsage(task.usage, change.usage) : task.usage,
        memo: change.memo ?? task.memo,
        streamed: change.streamed || task.streamed,
      };
    case "ask":
      return ask(task, change.question, now);
    case "complete":
      return ended("completed");
    case "fail":
      // A task that waits for an answer outlives its handler. The claim that follows the answer decides what then.
      if (!isRunning(task.state) && (change.lost || change.error.code === "OUTCOME_UNKNOWN")) return undefined;
      return fail(task, change.error, change.lost === true, now);
  }
}

function ask(task: Task, question: Question, now: number): Fields {
  const questions = task.questions ?? [];
  const known = questions.find(({ id }) => id === question.id);
  if (known && (known.answer !== undefined || task.state === "input_required")) return undefined;
  return {
    ...requeued(task, "input_required"),
    questions: known ? questions : [...questions, question],
    expires_at: now + (task.terms?.ttl ?? DEFAULT_ANSWER_WAIT),
  };
}

function answer(task: Task, change: Extract<TaskChange, { type: "answer" }>, now: number): Fields {
  const open = task.questions?.filter((question) => question.answer === undefined) ?? [];
  if (task.state !== "input_required" || !open.some(({ id }) => id === change.questionId)) return undefined;
  const questions = task.questions?.map((one) =>
    one.id === change.questionId ? { ...one, answer: change.answer } : one,
  );
  if (open.length > 1) return { questions };
  if (task.kind === "run") return { state: "ack_received", questions };
  const reason = "answered, so back to the agent that asked";
  return { ...requeued(task, "routing"), questions, pool: change.pool, reason, expires_at: now + ttlOf(task) };
}

/** A later attempt asks again what it still needs to know. */
const answeredOnly = (task: Task): Question[] | undefined => task.questions?.filter((one) => one.answer !== undefined);

function fail(task: Task, error: ErrorInfo, lost: boolean, now: number): Fields {
  const again = (delay: number): Partial<Task> => ({
    ...requeued(task, "pending"),
    error,
    hold: undefined,
    questions: answeredOnly(task),
    due_at: now + delay,
    expires_at: now + delay + ttlOf(task),
  });
  if (error.code === "PREEMPTED") return { ...again(0), unspent: true };
  if (spendsNoAttempt(error)) {
    const refusals = task.refusals ?? 0;
    const delay = error.retry_after_ms ?? refusalDelay(refusals);
    // It has not started yet, so its first deadline to start stands.
    return { ...again(delay), unspent: true, refusals: refusals + 1, expires_at: task.expires_at };
  }
  const used = task.retries_used ?? 0;
  const resumes = error.code === "OUTCOME_UNKNOWN" && canOnlyResume(task);
  const delay = retryDelay(
    error,
    resumes ? { idempotent: true, backoff: task.terms?.backoff } : retryTerms(task),
    used,
  );
  if (delay === undefined) return ended("failed", explainFinal(error, retryTerms(task)));
  const losses = lost ? (task.losses ?? 0) + 1 : task.losses;
  return { ...again(delay), retries_used: used + 1, losses, resume_only: resumes || undefined };
}

function reopen(task: Task, now: number): Fields {
  if (!isFinished(task.state) || task.state === "completed") return undefined;
  // Someone chose to run it, so a cancelled parent no longer stops it.
  const work = { ...task.work, ancestors: undefined };
  if (task.kind === "run") {
    const cleared = { error: undefined, questions: undefined, usage: undefined };
    return { ...requeued(task, "ack_received"), ...cleared, work, attempt: task.attempt + 1 };
  }
  return {
    ...requeued(task, "pending"),
    work,
    due_at: now,
    expires_at: now + ttlOf(task),
    questions: answeredOnly(task),
    error: undefined,
    retries_used: undefined,
    refusals: undefined,
    memo: undefined,
    resume_only: undefined,
  };
}

/** A handler now waits for it, so it counts as nested work and may use that handler's slot. */
function promote(task: Task): Fields {
  return { ...(task.state === "routing" && requeued(task, "routing")), work: { ...task.work, path: [] } };
}

function share(task: Task, caller: string): Fields {
  const known = task.work.source_agent === caller || task.shared_with?.includes(caller);
  return known ? undefined : { shared_with: [...(task.shared_with ?? []).slice(-99), caller] };
}

function expiry(task: Task): ErrorInfo {
  const detail =
    task.state === "input_required"
      ? "Nobody answered the task's question in time. Retry the task, or give it a longer ttl."
      : `No agent started the task within its ttl of ${formatDuration(ttlOf(task))}. Add capacity for "${task.work.capability}", or raise the ttl. Retry the task to run it now.`;
  return { code: "EXPIRED", detail, retryable: false };
}

/** The chores that must be committed together with a record. */
export function choresFor(previous: Task | undefined, task: Task, body?: string): PlannedChore[] {
  const id = task.work.message_id;
  const chores: PlannedChore[] = [];
  if (task.kind === "run" && ["cancel", "answer", "retry"].includes(task.event)) {
    chores.push({ chore: { v: 1, kind: "advance", run: id } });
  }
  if (isFinished(task.state)) {
    if (previous && isFinished(previous.state)) return chores;
    if (task.on_end) chores.push({ chore: { ...task.on_end, outcome: outcomeOf(task, body) } });
    if (task.terms?.callback) chores.push({ chore: { v: 1, kind: "callback", id, generation: task.generation } });
  } else if (task.kind !== "run" && previous?.generation !== task.generation && !isRunning(task.state)) {
    // A timer for every task would double the writes, so the default ttl is left to the sweep.
    if (task.state === "routing" && task.terms?.ttl === undefined) return chores;
    const at = Math.min(task.due_at ?? Infinity, task.expires_at);
    chores.push({
      chore: { v: 1, kind: "review", id },
      timer: at > task.updated_at ? { name: id, at: at + 1 } : undefined,
    });
  }
  return chores;
}
