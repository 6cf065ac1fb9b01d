import { z } from "zod";
import { choreSchema } from "./chore.js";
import { workSchema } from "./envelope.js";
import { errorInfoSchema } from "./errors.js";
import { attributesSchema } from "./options.js";
import { usageSchema } from "./usage.js";

export const TASK_STATES = [
  "pending",
  "routing",
  "delivered",
  "ack_received",
  "input_required",
  "completed",
  "failed",
  "cancelled",
  "expired",
] as const;
export type TaskState = (typeof TASK_STATES)[number];

export const isFinished = (state: TaskState): boolean =>
  state === "completed" || state === "failed" || state === "cancelled" || state === "expired";
export const isRunning = (state: TaskState): boolean => state === "delivered" || state === "ack_received";

export const TIMEOUT_LAYERS = ["request", "step", "capability", "learned", "global"] as const;
export type TimeoutLayer = (typeof TIMEOUT_LAYERS)[number];

const termsSchema = z
  .object({
    requires: z.array(z.string()),
    prefers: z.array(z.string()),
    attributes: attributesSchema,
    target: z.string(),
    profile: z.string(),
    session: z.string(),
    timeout: z.number(),
    /** Set if a workflow step, not the request, gave the timeout. */
    timeout_layer: z.literal("step"),
    /** A keyed call's timeout. It ends the caller's wait, so it may lengthen an attempt but does not cut one short. */
    min_timeout: z.number(),
    ttl: z.number(),
    retries: z.number(),
    backoff: z.array(z.number()),
    callback: z.string(),
  })
  .partial();
export type TaskTerms = z.output<typeof termsSchema>;

const memberSchema = z.object({ agent_id: z.string(), incarnation: z.string() });

/** `question` and `answer` are packed payloads. */
const questionSchema = z.object({ id: z.string(), question: z.string(), answer: z.string().optional() });
export type Question = z.output<typeof questionSchema>;

/** A task's whole state. Each change appends a new one, so a task's records are its journey. Times are the broker's. */
export const taskSchema = z.object({
  v: z.literal(1),
  work: workSchema,
  terms: termsSchema.optional(),
  /** Set for a task that the mesh itself runs, which is never routed to an agent. */
  kind: z.literal("run").optional(),
  state: z.enum(TASK_STATES),
  /** The change that made this record. */
  event: z.string(),
  created_at: z.number(),
  updated_at: z.number(),
  /** When the present wait ends, if nothing else ends it. */
  expires_at: z.number(),
  /** When a pending task is routed. */
  due_at: z.number().optional(),

  /** Raised on every requeue. A queue entry of an older generation is void. */
  generation: z.number(),
  pool: z.string().optional(),
  reason: z.string().optional(),
  /** The offered tag that matched, if the request named it otherwise. */
  offer: z.string().optional(),

  /** It went straight to its agent, so no queue entry brings it back unless someone adds one. */
  handed: z.boolean().optional(),

  attempt: z.number(),
  /** The last claim spent no attempt, so the next one takes the same number. */
  unspent: z.boolean().optional(),
  /** The last claim stored chunks. Readers tell chunks apart by attempt, so the next claim takes a new number anyway. */
  streamed: z.boolean().optional(),
  retries_used: z.number().optional(),
  refusals: z.number().optional(),
  /** How many owners have vanished while running it. */
  losses: z.number().optional(),

  /** The latest instance to claim it. */
  owner: memberSchema.optional(),
  /** Names the claim in force. Only writes that carry it count as the owner's. */
  hold: z.number().optional(),
  idempotent: z.boolean().optional(),
  started_at: z.number().optional(),
  timeout: z.object({ ms: z.number(), layer: z.enum(TIMEOUT_LAYERS) }).optional(),

  error: errorInfoSchema.optional(),
  usage: usageSchema.optional(),
  questions: z.array(questionSchema).optional(),
  memo: z.string().optional(),
  /** It must not run again, but a link may pick up the work that `memo` names. */
  resume_only: z.boolean().optional(),

  /** The stream sequence of the record that carries the input. Absent on that record itself. */
  input_seq: z.number().optional(),
  input_hash: z.string().optional(),
  /** Other callers that submitted the same key and payload. */
  shared_with: z.array(z.string()).optional(),
  /** The address of the sidecar to tell when it ends. */
  notify: z.string().optional(),
  /** Enqueued in the same commit as the outcome. */
  on_end: choreSchema.optional(),
  /** The step that this run does for another. A step's task has that in `on_end`. */
  step: z.string().optional(),
});
export type Task = z.output<typeof taskSchema>;

/** How a task ended. Its `on_end` chore carries this, so that whoever does the chore need not read the record. */
export const outcomeSchema = z.object({
  state: z.enum(TASK_STATES),
  /** Packed. Absent if it is large. */
  result: z.string().optional(),
  error: errorInfoSchema.optional(),
  usage: usageSchema.optional(),
  capability: z.string(),
  pool: z.string().optional(),
  agent: z.string().optional(),
  run_ms: z.number().optional(),
});
export type Outcome = z.output<typeof outcomeSchema>;

export const MAX_CARRIED_RESULT = 16 * 1024;

export function outcomeOf(task: Task, body: string | undefined): Outcome {
  const { state, error, usage, pool, started_at } = task;
  const ran = started_at !== undefined && (state === "completed" || error?.retryable);
  return {
    state,
    result: state === "completed" && body !== undefined && body.length <= MAX_CARRIED_RESULT ? body : undefined,
    error,
    usage,
    capability: task.offer ?? task.work.capability,
    pool,
    agent: task.owner?.agent_id,
    run_ms: ran ? task.updated_at - started_at : undefined,
  };
}

/** A record is the task's JSON, then packed payloads a line each: the input, the result, or chunks. */
export const encodeRecord = (json: string, body: string | undefined): string =>
  body === undefined ? json : `${json}\n${body}`;

let compiledTaskSchema: typeof taskSchema | undefined;

export function decodeRecord(text: string): { task: Task; body: string | undefined } {
  const end = text.indexOf("\n");
  compiledTaskSchema ??= z.compile(taskSchema);
  const task = compiledTaskSchema.parse(JSON.parse(end < 0 ? text : text.slice(0, end)));
  return { task, body: end < 0 ? undefined : text.slice(end + 1) };
}

/** Nested work has queues of its own, because only it may use a slot that a waiting parent lends. */
export const levelOf = (priority: number, nested: boolean): string => `${nested ? "n" : ""}${priority}`;
export const priorityOf = (level: string): number => Number(level.replace("n", ""));

/** Work that a running handler sent. A workflow's step has a parent, but no handler waits for it. */
export const isNested = (work: Task["work"]): boolean => work.path !== undefined;

/** Questions and answers ride in every later record, so they are few, and longer ones go to the object store. */
export const MAX_QUESTIONS = 50;
export const MAX_INLINE_ANSWER = 1000;
