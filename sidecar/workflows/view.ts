import type { ErrorInfo } from "../../protocol/errors.js";
import type { Payload } from "../../protocol/payload.js";
import type { RunState, StepState, Unit } from "../../protocol/workflow/run-state.js";
import type { TaskView } from "../requests.js";

export const RUN_PHASES = ["running", "stopping", "compensating", "ended"] as const;
export const STEP_STATES = [
  "pending",
  "paused",
  "awaiting_approval",
  "running",
  "completed",
  "skipped",
  "failed",
  "cancelled",
  "compensating",
  "compensated",
  "compensation_failed",
] as const;

/** A step as users see it. Times are ISO 8601. */
export interface StepView {
  name: string;
  state: (typeof STEP_STATES)[number];
  needs: string[];
  capability?: string;
  workflow?: string;
  task_id?: string;
  agent?: string;
  started_at?: string;
  ended_at?: string;
  used_fallback?: boolean;
  items?: { total: number; completed: number; running: number; failed: number };
  question?: Payload;
  result?: Payload;
  error?: ErrorInfo;
}

export interface RunView extends TaskView {
  workflow: string;
  version?: number;
  phase: (typeof RUN_PHASES)[number];
  steps: StepView[];
  edges: { from: string; to: string }[];
}

function stateOf({ head }: RunState, state: StepState, count: (status: Unit["status"]) => number): StepView["state"] {
  const { status, step, gate } = state;
  if (head.stop?.step === step.name) return "failed";
  if (count("undoing")) return "compensating";
  if (count("undo_failed")) return "compensation_failed";
  if (count("undone")) return "compensated";
  if (status === "pending") return state.kept ? "completed" : "pending";
  if (status === "completed" || status === "skipped") return status;
  if (head.stop && state.active === 0) return "cancelled";
  if (status === "running") return status;
  return gate === "breakpoint" ? "paused" : "awaiting_approval";
}

const isoTime = (time: number | undefined) => (time === undefined ? undefined : new Date(time).toISOString());

/** Without its result or its question, which may have to be fetched. */
export function stepViewOf(run: RunState, state: StepState): StepView {
  const { name, needs, main, forEach } = state.step;
  // Units past the cursor are left from an earlier round.
  const units = state.units.slice(0, state.kept ? state.count : state.cursor);
  const count = (status: Unit["status"]) => units.filter((unit) => unit.status === status).length;
  const shown = stateOf(run, state, count);
  const only = forEach ? undefined : units[0];
  const fault = units.find(({ error }) => error && error.code !== "CANCELLED")?.error;
  const items = { total: state.count, completed: state.done, running: count("running"), failed: count("failed") };
  return {
    name,
    state: shown,
    needs,
    capability: main?.capability,
    workflow: typeof main?.workflow === "object" ? (main.workflow.name ?? name) : main?.workflow,
    task_id: only?.id || undefined,
    agent: only?.agent,
    started_at: isoTime(state.startedAt),
    ended_at: shown === "running" ? undefined : isoTime(state.endedAt),
    used_fallback: units.some(({ role }) => role === "fallback") || undefined,
    items: forEach && state.startedAt !== undefined ? items : undefined,
    error: fault ?? (shown === "failed" ? run.head.stop?.error : undefined),
  };
}
