import type { Origin, QuestionView, TaskEvent, TaskView } from "../requests.js";
import type { Sidecar } from "../sidecar.js";

export const openQuestions = ({ state, questions = [] }: TaskView): QuestionView[] =>
  state === "input_required" ? questions.filter(({ answer }) => answer === undefined) : [];

/** A task's events from the start, until it has finished or waits for an answer. Returns the task as it then is. */
export async function* untilStopped(
  { tasks }: Sidecar,
  id: string,
  origin: Origin,
): AsyncGenerator<TaskEvent, TaskView> {
  let last: TaskView | undefined;
  for await (const event of tasks.events(id, undefined, origin)) {
    if (event.type === "state" && event.task.state === "input_required") {
      // A question in the history may have been answered since.
      const now = await tasks.get(id, origin);
      const asked = new Set(openQuestions(event.task).map((question) => question.id));
      if (openQuestions(now).some((question) => asked.has(question.id))) return now;
      continue;
    }
    if (event.type === "state") last = event.task;
    yield event;
  }
  return last ?? tasks.get(id, origin);
}

/** The task once it has finished or waits for an answer. */
export async function whenStopped(
  sidecar: Sidecar,
  id: string,
  origin: Origin,
  onEvent?: (event: TaskEvent) => unknown,
): Promise<TaskView> {
  const events = untilStopped(sidecar, id, origin);
  for (;;) {
    const { done, value } = await events.next();
    if (done) return value;
    await onEvent?.(value);
  }
}
