import type { TaskView } from "../sidecar/requests.js";
import type { Json } from "./values.js";

export interface Question {
  id: string;
  question: Json;
  /** Missing while the question is open. */
  answer?: Json;
}

/** A task as the HTTP API shows it. */
export interface Task<Result = Json> extends Omit<TaskView, "result" | "input" | "questions"> {
  result?: Result;
  input?: Json;
  questions?: Question[];
}

/** A reader resumes after any event's `id`. When a chunk's `attempt` rises, the earlier chunks are void. */
export type TaskEvent<Result = Json> =
  { id: string; type: "state"; task: Task<Result> } | { id: string; type: "chunk"; attempt: number; chunk: Json };

export function plainTask<Result>({ result, input, questions, ...rest }: TaskView): Task<Result> {
  const task: Task<Result> = rest;
  if (result) task.result = result.value as Result;
  if (input) task.input = input.value;
  if (questions) {
    task.questions = questions.map(({ id, question, answer }) => ({
      id,
      question: question.value,
      ...(answer && { answer: answer.value }),
    }));
  }
  return task;
}
