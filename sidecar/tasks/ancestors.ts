import type { Work } from "../../protocol/envelope.js";
import type { TaskChange } from "../../protocol/task-machine.js";
import type { Context } from "../context.js";

/** A cancel is stored only on the task that it names. Work below it looks up, and so cannot miss it by being offline. */
export async function cancelledAncestor({ store }: Context, { ancestors = [] }: Work): Promise<TaskChange | undefined> {
  const records = await Promise.all(ancestors.map((id) => store.read(id)));
  const id = records.find((stored) => stored?.task.state === "cancelled")?.task.work.message_id;
  return id === undefined ? undefined : { type: "cancel", reason: `The task ${id} above it was cancelled.` };
}
