import { z } from "zod";
import { workSchema } from "./envelope.js";
import { errorInfoSchema } from "./errors.js";
import { onwardRoutingSchema } from "./options.js";
import { taskSchema } from "./task.js";
import { usageSchema } from "./usage.js";

const v = z.literal(1);
/** Numbers a call within one run of its caller's sidecar. */
const n = z.number();

const replyFields = {
  v,
  n,
  /** Running plus waiting work at the receiver. */
  load: z.number(),
  /** How long the call waited for a slot. That is the agent's load, not its slowness. */
  waited_ms: z.number().optional(),
  usage: usageSchema.optional(),
  /** How many chunks came before this reply. */
  chunks: z.number().optional(),
};

/** What sidecars send each other. A frame is two lines: this JSON, then a packed payload or nothing. */
export const frameSchema = z.discriminatedUnion("type", [
  z.object({
    v,
    type: z.literal("task_request"),
    n,
    work: workSchema,
    /** The offered tag that matched, if the request named it otherwise. */
    offer: z.string().optional(),
    attempt: z.number(),
    /** The deadline, as remaining time, so that clocks need not agree. */
    remaining_ms: z.number(),
    stream: z.boolean().optional(),
    /** Only for a bridge to another mesh. */
    routing: onwardRoutingSchema.optional(),
  }),
  z.object({ type: z.literal("task_result"), ...replyFields }),
  z.object({ type: z.literal("error"), ...replyFields, error: errorInfoSchema }),
  z.object({ v, type: z.literal("ping"), n }),
  z.object({ v, type: z.literal("ack"), n }),
  z.object({ v, type: z.literal("chunk"), n, index: z.number() }),
  /** "What became of this call? I have this many of its chunks." */
  z.object({ v, type: z.literal("query"), n, chunks: z.number(), remaining_ms: z.number() }),
  z.object({ v, type: z.literal("cancel"), n }),
  /** The caller has these replies, so the receiver need not keep them. */
  z.object({ v, type: z.literal("forget"), calls: z.array(n) }),
  /** A new task that is not stored yet, with its input. Its claim will be its first record. */
  z.object({ v, type: z.literal("task_offer"), task: taskSchema }),
  z.object({ v, type: z.literal("task_declined"), id: z.string() }),
  /** To a task's submitter. A completed task's result is the frame's payload. */
  z.object({
    v,
    type: z.literal("task_ended"),
    ok: z.boolean(),
    id: z.string(),
    /** Tells apart two submissions of one key. */
    span_id: z.string(),
    agent: z.string().optional(),
    run_ms: z.number().optional(),
    /** The agent's work is quick enough to be handed over directly. */
    quick: z.boolean().optional(),
    usage: usageSchema.optional(),
  }),
  /** To a task's owner: read the record again. */
  z.object({ v, type: z.literal("task_changed"), id: z.string() }),
  /** To the sidecar that has a run in memory. The payload is the chore, and the answer is empty if it failed. */
  z.object({ v, type: z.literal("advance"), n, relays: z.number() }),
  /** A step that is not stored yet, with its input, from the sidecar that drives its run. */
  z.object({ v, type: z.literal("step_offer"), task: taskSchema }),
  z.object({ v, type: z.literal("step_declined"), id: z.string() }),
  /** Records for the driver to store. The answer is the record's sequence, or empty if it was not stored. */
  z.object({ v, type: z.literal("step_claim"), n, task: taskSchema }),
  z.object({ v, type: z.literal("step_result"), n, task: taskSchema, after: z.number() }),
  /** To a handed step's owner, before a cancel: store its result now, if it has one. */
  z.object({ v, type: z.literal("step_recall"), n, id: z.string() }),
  /** To the owner of handed steps. The answer lists those that may still need a queue entry. */
  z.object({ v, type: z.literal("standby"), n, ids: z.array(z.string()) }),
  /** A commit for the receiver to store with its own. The answer is its first sequence, or `refused`. */
  z.object({ v, type: z.literal("write"), n }),
  /** Its payload answers the question `n`. */
  z.object({ v, type: z.literal("answer"), n }),
]);
export type Frame = z.output<typeof frameSchema>;
export type FrameOf<Type extends Frame["type"]> = Extract<Frame, { type: Type }>;
/** The frames that get an `answer`. */
export type QuestionFrame = FrameOf<"advance" | "step_claim" | "step_result" | "step_recall" | "standby" | "write">;

const compiledFrameSchema = z.compile(frameSchema);

export const encodeFrame = (frame: Frame, body = ""): string => `${JSON.stringify(frame)}\n${body}\n`;

/** Visits each frame of a message. A bad frame goes to `onInvalid`, with its call's number if it has one. */
export function decodeFrames(
  text: string,
  onFrame: (frame: Frame, body: string) => void,
  onInvalid: (problem: string, call: number | undefined) => void,
): void {
  for (let start = 0; start < text.length; ) {
    const middle = text.indexOf("\n", start);
    const end = middle < 0 ? -1 : text.indexOf("\n", middle + 1);
    if (end < 0) return onInvalid("a frame must be two lines", undefined);
    const json = parseOrUndefined(text.slice(start, middle));
    const parsed = compiledFrameSchema.safeParse(json);
    if (parsed.success) onFrame(parsed.data, text.slice(middle + 1, end));
    else {
      const request = z.object({ type: z.literal("task_request"), n }).safeParse(json);
      onInvalid(json === undefined ? "the envelope is not JSON" : z.prettifyError(parsed.error), request.data?.n);
    }
    start = end + 1;
  }
}

function parseOrUndefined(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
