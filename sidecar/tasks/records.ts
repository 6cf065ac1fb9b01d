import { z } from "zod";
import { TASK_STREAM } from "../../broker/layout.js";
import { readMessage } from "../../broker/stream-reader.js";
import type { StoredTask } from "../../broker/task-store.js";
import { ReachError } from "../../protocol/errors.js";
import { subjects } from "../../protocol/subjects.js";
import { isOverdue } from "../../protocol/task-machine.js";
import type { Context } from "../context.js";
import type { Origin } from "../requests.js";
import { partiesTo } from "./view.js";

const aliasSchema = z.object({ v: z.literal(1), task: z.string() });

export const callerOf = (context: Context, origin: Origin): string => origin.caller ?? context.self.agent_id;

export const findTask = async (context: Context, id: string): Promise<StoredTask | undefined> =>
  (await context.store.read(id)) ?? followAlias(context, id);

/** Reads a task on a caller's behalf: it must exist and be open to them. */
export async function openTask(context: Context, id: string, origin: Origin): Promise<StoredTask> {
  const { store, directory, clock } = context;
  const stored = await findTask(context, id);
  if (!stored) {
    throw new ReachError("NOT_FOUND", `There is no task "${id}". Check the id; finished tasks go after the retention.`);
  }
  const caller = callerOf(context, origin);
  if (!directory.isOperator(caller) && !partiesTo(stored.task).includes(caller)) {
    throw new ReachError("FORBIDDEN", `The task ${id} is open only to its submitters, its executor and operators.`);
  }
  if (!isOverdue(stored.task, clock.now())) return stored;
  // A store that takes no writes can still be read. The task's timer or the sweep expires it later.
  return (await store.apply(stored, { type: "expire" }).catch(() => ({ stored }))).stored;
}

/** Makes `id` lead to another task, for a submission that was promised `id` before its key was known. */
export async function saveAlias({ store }: Context, id: string, task: string): Promise<void> {
  await store.writer.commit([{ subject: subjects.alias(id), body: JSON.stringify({ v: 1, task }) }]);
}

async function followAlias({ broker, store }: Context, id: string): Promise<StoredTask | undefined> {
  if (!/^\w{1,64}$/.test(id)) return undefined;
  const alias = await readMessage(broker, TASK_STREAM, { last_by_subj: subjects.alias(id) });
  return alias && store.read(aliasSchema.parse(alias.json()).task);
}
