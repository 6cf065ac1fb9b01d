import { TASK_STREAM } from "../../broker/layout.js";
import { firstLineOf, type Line } from "../../broker/stream-cursor.js";
import { toStoredTask } from "../../broker/task-store.js";
import { subjects } from "../../protocol/subjects.js";
import { isFinished, type Task, type TaskState } from "../../protocol/task.js";
import type { Context } from "../context.js";
import { factsOf, HopIndex, unknownPage } from "../observe/hop-index.js";
import type { HopTable } from "../observe/hop-table.js";
import type { TaskView } from "../requests.js";
import { partiesTo, summaryOf } from "./view.js";

export interface TaskFilter {
  kind?: "run";
  state?: TaskState;
  capability?: string;
  tenant?: string;
  trace_id?: string;
  parent_id?: string;
  limit?: number;
  /** The id of the last task of the page before. */
  before?: string;
}

export const DEFAULT_PAGE = 100;

/** Most records are replaced within the same page, so only each task's last is parsed, and none of its payload. */
function fill(table: HopTable, page: Line[]): void {
  const latest = new Map<string, { first: number; message: Line }>();
  for (const message of page) {
    latest.set(message.subject, { first: latest.get(message.subject)?.first ?? message.seq, message });
  }
  for (const { first, message } of latest.values()) {
    // Only hashes are kept. A record is checked against its schema when it is read for an answer.
    const task: Task | undefined = firstLineOf(message);
    if (task?.v !== 1) continue;
    const facts = Object.assign(factsOf(task.work), {
      key: task.work.idempotency_key,
      agent: task.owner?.agent_id,
      state: task.state,
      started: task.created_at,
      duration: isFinished(task.state) ? task.updated_at - task.created_at : undefined,
      run: task.kind === "run",
      shared: task.shared_with,
    });
    table.put(facts, first, message.seq);
  }
}

/** A rebuildable view of the retained tasks. It serves lists, never execution. */
export class Listing {
  readonly index: HopIndex;

  constructor(context: Context) {
    this.index = new HopIndex(context, { topic: "find-tasks", stream: TASK_STREAM, subject: subjects.task("*"), fill });
  }

  /** Newest first. `party` limits it to the tasks that are open to that caller. */
  async list({ limit = DEFAULT_PAGE, before, ...filter }: TaskFilter, party?: string): Promise<TaskView[]> {
    const [place] = before === undefined ? [] : (await this.index.find({ id: before, limit: 1 })).rows;
    if (before !== undefined && !place) throw unknownPage(before);
    const { rows } = await this.index.find({ ...filter, run: filter.kind && true, party, limit, before: place });
    const wanted = Object.entries(filter).filter(([, value]) => value !== undefined) as [keyof TaskView, string][];
    const tasks = await this.index.read(rows, (message) => toStoredTask(message).task);
    return tasks
      .flatMap((task) => (task && (!party || partiesTo(task).includes(party)) ? [summaryOf(task)] : []))
      .filter((view) => wanted.every(([field, value]) => view[field] === value));
  }
}
