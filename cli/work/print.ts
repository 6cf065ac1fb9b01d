import { type ErrorInfo, ReachError } from "../../protocol/errors.js";
import { formatJson, stringifyWith } from "../../protocol/json.js";
import { Payload } from "../../protocol/payload.js";
import { isFinished } from "../../protocol/task.js";
import type { TaskView } from "../../sidecar/requests.js";
import { type Cell, escapeControls, formatTable, formatUsage, plain } from "../output.js";
import { printError } from "../print-error.js";

/** The exit code of a wait that ran out while the task went on. */
const STILL_RUNNING = 2;
const CELL_LENGTH = 200;

/** JSON in which payloads keep every digit, with the characters that steer a terminal escaped. */
export function toJson(value: unknown, indent?: number): string {
  const spliced = stringifyWith(value, (item) => (item instanceof Payload ? item.json : undefined));
  return escapeControls(formatJson(spliced, indent));
}

export const printExactJson = (value: unknown): void => console.log(toJson(value, 2));

/** A result that is not JSON goes out as its bytes, unless that would be to a terminal. */
export function printResult(result: Payload): void {
  if (result.raw && !process.stdout.isTTY) process.stdout.write(result.raw.bytes);
  else printExactJson(result);
}

/** Text is joined, as a model's tokens are. Any other chunk is a line of JSON. */
export class ChunkPrinter {
  #midLine = false;

  readonly onRestart = (attempt: number): void => {
    this.endLine();
    console.error(`Attempt ${attempt} starts over. The chunks above are void.`);
  };

  readonly onChunk = (chunk: Payload): void => {
    const { text } = chunk;
    if (text === undefined) {
      this.endLine();
      console.log(toJson(chunk));
    } else if (text !== "") {
      process.stdout.write(text.replace(/[^\n\t]+/g, (run) => plain(run.replaceAll("\r", ""))));
      this.#midLine = !text.endsWith("\n");
    }
  };

  endLine(): void {
    if (this.#midLine) console.log();
    this.#midLine = false;
  }
}

export function brief(payload: Payload): string {
  const start = payload.json.slice(0, CELL_LENGTH);
  return start.length < payload.json.length ? `${start.replace(/[\ud800-\udbff]$/, "")}… (--json shows it all)` : start;
}

export const describeError = ({ code, detail }: ErrorInfo): string => `${code}: ${detail}`;

export function printTask(task: TaskView, json: boolean | undefined): void {
  if (json) {
    printExactJson(task);
    return;
  }
  const { id, input, result, error, usage, questions = [], ...rest } = task;
  const rows: Cell[][] = [
    ...Object.entries(rest),
    ["usage", usage && formatUsage(usage)],
    ["input", input && brief(input)],
    ...questions.map(({ id: questionId, question, answer }) => [
      `question ${questionId}`,
      `${brief(question)} → ${answer ? brief(answer) : "open"}`,
    ]),
    ["result", result && brief(result)],
    ["error", error && describeError(error)],
  ];
  console.log(
    formatTable(
      ["id", id],
      rows.filter(([, value]) => value !== undefined),
    ),
  );
}

/** The end of a wait: the result alone on stdout, and an exit code that says how the task stands. */
export function printEnding(task: TaskView, json: boolean | undefined): void {
  if (json) printExactJson(task);
  else if (task.state === "completed") printResult(task.result ?? Payload.NULL);
  reportEnding(task);
}

export function reportEnding({ id, state, error }: TaskView): void {
  if (state === "completed") return;
  if (!isFinished(state)) console.error(`The task is still ${state}. Wait on with: agent-reach task wait ${id}`);
  else if (error) printError(ReachError.fromInfo(error));
  else console.error(`The task is ${state}.`);
  process.exitCode = isFinished(state) ? 1 : STILL_RUNNING;
}
