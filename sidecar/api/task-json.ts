import { Payload, stringifyWithPayloads } from "../../protocol/payload.js";
import type { TaskView } from "../requests.js";

/** A JSON array of objects whose Payload members are spliced in unchanged. */
export const listWithPayloads = (items: object[]): Payload =>
  Payload.fromLine(`[${items.map(stringifyWithPayloads).join(",")}]`);

export const taskJson = (task: TaskView): string =>
  stringifyWithPayloads({ ...task, questions: task.questions && listWithPayloads(task.questions) });
