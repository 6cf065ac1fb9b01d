import type { listSaved } from "../../protocol/workflow/saved.js";
import { hasEnded, type Run, type Task } from "./types.js";

export type SavedWorkflow = ReturnType<typeof listSaved>[number];

const PREFIX = "workflow:";

/** The workflow's name, if the task is a run. */
export const workflowOf = ({ capability }: Pick<Task, "capability">): string | undefined =>
  capability.startsWith(PREFIX) ? capability.slice(PREFIX.length) : undefined;

/** A cancelled run still compensates, and a retried one is in its old phase for a moment. */
export const isOver = ({ state, phase }: Run): boolean => hasEnded(state) && phase === "ended";

export const elapsed = (from: string | undefined, to: string | undefined): number | undefined =>
  from && to ? Date.parse(to) - Date.parse(from) : undefined;
