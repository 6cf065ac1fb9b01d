import type { DetailedTask, TaskStore } from "@modelcontextprotocol/server/ext/tasks";
import { ReachError } from "../../../protocol/errors.js";
import { isFinished } from "../../../protocol/task.js";
import type { Origin, TaskView } from "../../requests.js";
import type { Sidecar } from "../../sidecar.js";
import { applyResponses, requestsFor } from "./questions.js";
import { resultOf } from "./tools.js";

const POLL_INTERVAL = 1000;
/** In the tasks extension a key may be used only once, as a question's id is. */
const asItIs = (id: string) => id;

export const handleOf = (task: TaskView) => ({
  taskId: task.id,
  status: "working" as const,
  createdAt: task.created_at,
  lastUpdatedAt: task.updated_at,
  // Retention counts from a task's end, so there is no lifetime to state.
  ttlMs: null,
  pollIntervalMs: POLL_INTERVAL,
});

function detailOf(task: TaskView): DetailedTask {
  const handle = handleOf(task);
  if (task.state === "cancelled") return { ...handle, status: "cancelled" };
  if (isFinished(task.state)) return { ...handle, status: "completed", result: resultOf(task, false) };
  if (task.state !== "input_required") return handle;
  return { ...handle, status: "input_required", inputRequests: requestsFor(task, asItIs) };
}

/** MCP's tasks extension over the mesh's own tasks, so any gateway can answer for one. */
export function taskStoreOf(sidecar: Sidecar, origin: Origin): TaskStore {
  const find = (id: string) =>
    sidecar.tasks.get(id, origin).catch((error: unknown) => {
      if (error instanceof ReachError && (error.code === "NOT_FOUND" || error.code === "FORBIDDEN")) return undefined;
      throw error;
    });
  return {
    create: () => Promise.reject(new ReachError("INTERNAL", "Tasks are created by a tool call.")),
    async get(id) {
      const task = await find(id);
      return task && detailOf(task);
    },
    async update(id, responses) {
      const task = await find(id);
      if (task) await applyResponses(sidecar, task, responses, asItIs, origin);
      return task !== undefined;
    },
    async cancel(id) {
      return (await find(id)) !== undefined && Boolean(await sidecar.tasks.cancel(id, origin));
    },
  };
}
