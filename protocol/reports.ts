// What the routes for traces, costs and the overview answer. Times are ISO 8601 on the broker's clock.
import type { ErrorInfo } from "./errors.js";
import type { TaskState, TimeoutLayer } from "./task.js";
import type { Usage } from "./usage.js";

export const HOP_KINDS = ["call", "task", "run"] as const;
export type HopKind = (typeof HOP_KINDS)[number];

/** One call, task or workflow run: a row of the routing history. */
export interface HopSummary {
  id: string;
  trace_id: string;
  parent_id?: string;
  kind: HopKind;
  capability: string;
  caller: string;
  tenant: string;
  priority: number;
  state: TaskState;
  /** The agent of the latest attempt, and why it was chosen. */
  agent?: string;
  reason?: string;
  attempt: number;
  started_at: string;
  /** Absent until it has ended. */
  duration_ms?: number;
  error?: ErrorInfo;
  usage?: Usage;
}

export interface HopAttempt {
  attempt: number;
  agent: string;
  reason?: string;
  timeout?: { ms: number; layer: TimeoutLayer };
  /** The agent had the work. That says nothing of whether it succeeded. */
  reached: boolean;
  /** `refused`: it certainly did not start. `unknown`: nobody reported an end, and the time is up. */
  outcome: "running" | "completed" | "failed" | "refused" | "cancelled" | "unknown";
  /** When its wait began, from the start of the trace. The run follows the wait. */
  start_ms: number;
  queue_ms: number;
  run_ms: number;
  error?: ErrorInfo;
  usage?: Usage;
}

export interface HopEvent {
  state: TaskState;
  at: string;
  /** From the start of the trace. */
  at_ms: number;
  attempt: number;
  agent?: string;
  note?: string;
}

export interface Hop extends HopSummary {
  /** A workflow step's name. */
  step?: string;
  start_ms: number;
  /** For unfinished work, the present. */
  end_ms: number;
  reached: boolean;
  queue_ms: number;
  run_ms: number;
  /** Its own usage and that of all the work below it. */
  total_usage: Usage;
  events: HopEvent[];
  attempts: HopAttempt[];
  children: Hop[];
}

export interface Journey {
  trace_id: string;
  state: TaskState;
  started_at: string;
  duration_ms: number;
  /** False if calls that succeeded at once were not kept. */
  sampled: boolean;
  /** How many hops were left out of a very large trace. */
  omitted: number;
  /** The hop that the id named, if it named one. */
  focus?: string;
  /** Where the trace broke or is held up. */
  diagnosis?: { hop: string; text: string };
  totals: { hops: number; attempts: number; queue_ms: number; run_ms: number; usage: Usage };
  hops: Hop[];
}

export const COST_DIMENSIONS = ["tenant", "capability", "agent", "trace"] as const;
export type CostDimension = (typeof COST_DIMENSIONS)[number];

export interface CostTotal {
  attempts: number;
  run_ms: number;
  usage: Usage;
}

export type CostRow = Partial<Record<CostDimension, string | null>> & CostTotal;

export interface Costs {
  by: CostDimension[];
  since: string;
  until: string;
  /** Every unit that occurs, currencies first. */
  units: string[];
  rows: CostRow[];
  /** Rows beyond the limit. `total` includes them. */
  omitted: number;
  total: CostTotal;
}

/** `rate` and `error_rate` are per second. A percentile is null where nothing ended. */
export interface Traffic {
  rate: number;
  error_rate: number;
  p50_ms: number | null;
  p95_ms: number | null;
  p99_ms: number | null;
}

export interface AgentLoad extends Traffic {
  agent_id: string;
  version: string;
  status: string;
  health: "healthy" | "degraded" | "ejected" | "down";
  capabilities: string[];
  capacity: number;
  busy: number;
  /** Calls in its own queue, and tasks in its pool's. */
  waiting: number;
  backlog: number;
}

export interface Overview {
  now: string;
  /** When this gateway began to count. */
  since: string;
  registry_up: boolean;
  broker_up: boolean;
  storage: { used: number; limit: number | null };
  totals: Traffic & { agents: number; busy: number; capacity: number; backlog: number };
  backlog: { priority: number; waiting: number; running: number; oldest_ms: number }[];
  series: { step_ms: number; points: (Traffic & { at: string; backlog: Record<string, number> })[] };
  capabilities: (Traffic & { capability: string })[];
  agents: AgentLoad[];
  edges: { caller: string; agent: string; capability: string; rate: number; error_rate: number }[];
}
