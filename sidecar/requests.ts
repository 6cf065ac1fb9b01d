import type { Work } from "../protocol/envelope.js";
import type { ErrorInfo } from "../protocol/errors.js";
import type { Payload } from "../protocol/payload.js";
import type { TaskState } from "../protocol/task.js";
import type { TraceContext } from "../protocol/trace.js";
import type { Usage } from "../protocol/usage.js";
import type { Attempt } from "./links/link.js";

/** Where a request comes from. Adapters fill this in; nothing in it is taken on a caller's word. */
export interface Origin {
  /** Who is asking, if not this sidecar's own member. Only gateways and operators may speak for others. */
  caller?: string;
  /** The work in hand that this request is nested in. See `Sidecar.held`. */
  parent?: Attempt;
  trace?: TraceContext;
  /** For work from another mesh: its id here, and how it was nested there. */
  crossing?: Pick<Work, "message_id" | "path" | "root">;
  /** Cancels a call, or ends a wait. */
  signal?: AbortSignal;
  /** Gets a call's chunks in order. When `attempt` rises, the earlier chunks are void. */
  onChunk?: (chunk: Payload, attempt: number) => void;
  /** The chunks so far are void. Called before the first chunk, or else the result, of the later attempt. */
  onRestart?: (attempt: number) => void;
}

export interface CallResult {
  result: Payload;
  /** The agent that answered. */
  agent: string;
  messageId: string;
  traceId: string;
  /** Whether the journey is kept. */
  sampled: boolean;
  usage?: Usage;
}

export type BroadcastOutcome = { agent: string; result: Payload } | { agent: string; error: ErrorInfo };

export interface Receipt {
  id: string;
  state: TaskState;
  trace_id: string;
  duplicate: boolean;
}

export interface QuestionView {
  id: string;
  question: Payload;
  answer?: Payload;
}

/** A task as users see it. Times are ISO 8601. */
export interface TaskView {
  id: string;
  /** Set for a workflow's run. */
  kind?: "run";
  state: TaskState;
  capability: string;
  priority: number;
  tenant: string;
  session?: string;
  trace_id: string;
  parent_id?: string;
  source_agent: string;
  idempotency_key: string;
  attempt: number;
  agent?: string;
  created_at: string;
  updated_at: string;
  result?: Payload;
  error?: ErrorInfo;
  usage?: Usage;
  questions?: QuestionView[];
  /** Only if asked for. */
  input?: Payload;
}

/** One event of a task. A reader resumes after any `id`. The last is a `state` event whose task has finished. */
export type TaskEvent =
  { id: string; type: "state"; task: TaskView } | { id: string; type: "chunk"; attempt: number; chunk: Payload };
