import type { StoredTask } from "../../broker/task-store.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { Task } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { TaskView } from "../requests.js";

/** A task as users see it, without its payloads. */
export function summaryOf(task: Task): TaskView {
  const { work } = task;
  return {
    id: work.message_id,
    kind: task.kind,
    state: task.state,
    capability: work.capability,
    priority: work.priority,
    tenant: work.tenant ?? DEFAULT_TENANT,
    session: task.terms?.session,
    trace_id: work.trace_id,
    parent_id: work.parent_id,
    source_agent: work.source_agent,
    idempotency_key: work.idempotency_key ?? work.message_id,
    attempt: task.attempt,
    agent: task.owner?.agent_id,
    created_at: new Date(task.created_at).toISOString(),
    updated_at: new Date(task.updated_at).toISOString(),
    error: task.error,
    usage: task.usage,
  };
}

export async function viewOf({ blobs }: Context, { task, body }: StoredTask): Promise<TaskView> {
  const view = summaryOf(task);
  if (task.state === "completed" && body !== undefined) view.result = await blobs.unpack(body);
  if (task.questions?.length) {
    view.questions = await Promise.all(
      task.questions.map(async ({ id, question, answer }) => ({
        id,
        question: await blobs.unpack(question),
        answer: answer === undefined ? undefined : await blobs.unpack(answer),
      })),
    );
  }
  return view;
}

/** Besides operators, a task is open only to those who submitted it and to its executor. */
export const partiesTo = (task: Task): (string | undefined)[] => [
  task.work.source_agent,
  task.owner?.agent_id,
  ...(task.shared_with ?? []),
];
