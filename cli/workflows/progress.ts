import stringWidth from "string-width";
import type { RunView, StepView } from "../../sidecar/workflows/view.js";
import { plain } from "../output.js";
import { brief, describeError } from "../work/print.js";

const seconds = (from: string, to: string): string => `${((Date.parse(to) - Date.parse(from)) / 1000).toFixed(2)}s`;

export const timeOf = ({ started_at, ended_at }: StepView): string | undefined =>
  started_at && ended_at ? seconds(started_at, ended_at) : undefined;

export const stateOf = ({ state, items, used_fallback }: StepView): string =>
  [state.replaceAll("_", " "), items && `${items.completed}/${items.total}`, used_fallback && "(fallback)"]
    .filter(Boolean)
    .join(" ");

/** What the step waits for or went wrong with, and the command that moves it on. */
export function noteOf(run: RunView, { name, state, question, error }: StepView): string | undefined {
  if (state === "paused") return `agent-reach workflow resume ${run.id}`;
  if (question) return `${brief(question)}  agent-reach workflow approve ${run.id} ${name}`;
  return error && describeError(error);
}

/** Prints a line on stderr whenever a step changes. Lines, not a redrawn table, so that a log reads the same. */
export class Progress {
  readonly #shown = new Map<string, string>();
  #width: number | undefined;

  print(run: RunView): void {
    this.#width ??= Math.max(...run.steps.map(({ name }) => stringWidth(name)));
    const changed = run.steps.filter((step) => stateOf(step) !== (this.#shown.get(step.name) ?? "pending"));
    const at = (step: StepView) => step.ended_at ?? step.started_at ?? "9";
    // An end comes before the start that it caused, which has the same time.
    changed.sort((a, b) => at(a).localeCompare(at(b)) || Number(!a.ended_at) - Number(!b.ended_at));
    for (const step of changed) {
      this.#shown.set(step.name, stateOf(step));
      const name = step.name + " ".repeat(this.#width - stringWidth(step.name));
      const where = step.agent ?? step.capability ?? step.workflow;
      console.error(
        plain(
          `  ${[name, stateOf(step).padEnd(9), where, timeOf(step), noteOf(run, step)].filter(Boolean).join("  ")}`,
        ),
      );
    }
  }
}
