import type { RunView, StepView } from "../sidecar/workflows/view.js";
import { plainTask, type Task } from "./task-view.js";
import type { Json } from "./values.js";

export interface RunStep extends Omit<StepView, "result" | "question"> {
  result?: Json;
  question?: Json;
}

/** A workflow's run as the HTTP API shows it. */
export interface Run<Result = Json> extends Task<Result>, Pick<RunView, "workflow" | "version" | "phase" | "edges"> {
  steps: RunStep[];
}

export function plainRun<Result>({ workflow, version, phase, edges, steps, ...task }: RunView): Run<Result> {
  const plainSteps = steps.map((step) => ({ ...step, result: step.result?.value, question: step.question?.value }));
  return { ...plainTask<Result>(task), workflow, version, phase, edges, steps: plainSteps };
}
