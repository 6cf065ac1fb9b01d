import { Payload, stringifyWithPayloads } from "../../protocol/payload.js";
import type { TaskView } from "../requests.js";
import { DEFAULT_PAGE } from "../tasks/listing.js";

/** A JSON array of objects whose Payload members are spliced in unchanged. */
export const listWithPayloads = (items: object[]): Payload =>
  Payload.fromLine(`[${items.map(stringifyWithPayloads).join(",")}]`);

export const taskJson = (task: TaskView): string =>
  stringifyWithPayloads({ ...task, questions: task.questions && listWithPayloads(task.questions) });

/** One page of a list, as `{<name>: […], next}`. It asks for one task more, to learn whether a page follows. */
export async function pageJson<Filter extends { limit?: number }>(
  name: string,
  filter: Filter,
  list: (filter: Filter) => Promise<TaskView[]>,
): Promise<string> {
  const { limit = DEFAULT_PAGE } = filter;
  const found = await list({ ...filter, limit: limit + 1 });
  const next = found.length > limit ? `,"next":${JSON.stringify(found[limit - 1]?.id)}` : "";
  return `{"${name}":[${found.slice(0, limit).map(taskJson).join(",")}]${next}}`;
}
