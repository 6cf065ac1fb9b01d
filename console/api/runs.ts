import type { ErrorInfo } from "../../protocol/errors.js";
import { hasEnded, type Task } from "./types.js";

export interface Step {
  name: string;
  state: string;
  capability?: string;
  workflow?: string;
  needs: string[];
  task_id?: string;
  agent?: string;
  started_at?: string;
  ended_at?: string;
  result?: unknown;
  error?: ErrorInfo;
  question?: unknown;
  used_fallback?: boolean;
  items?: { total: number; completed: number; running: number; failed: number };
}

export interface Run extends Task {
  workflow: string;
  version?: number;
  phase: "running" | "stopping" | "compensating" | "ended";
  steps: Step[];
  edges: { from: string; to: string }[];
}

export interface SavedWorkflow {
  name: string;
  version: number;
  description?: string;
  steps: number;
  saved_at: string;
}

const PREFIX = "workflow:";

/** The workflow's name, if the task is a run. */
export const workflowOf = ({ capability }: Pick<Task, "capability">): string | undefined =>
  capability.startsWith(PREFIX) ? capability.slice(PREFIX.length) : undefined;

/** A cancelled run still compensates, and a retried one is in its old phase for a moment. */
export const isOver = ({ state, phase }: Run): boolean => hasEnded(state) && phase === "ended";

export const elapsed = (from: string | undefined, to: string | undefined): number | undefined =>
  from && to ? Date.parse(to) - Date.parse(from) : undefined;
