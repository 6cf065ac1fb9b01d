import { Artifact, Message, type Part, type Task, TaskState, type TaskStatus } from "@a2a-js/sdk";
import type { TaskState as MeshState } from "../../../protocol/task.js";
import { partsOf, textPart } from "../../interop/a2a-parts.js";
import type { TaskView } from "../../requests.js";
import { openQuestions } from "../until-stopped.js";

export const STATES: Record<MeshState, TaskState> = {
  pending: TaskState.TASK_STATE_SUBMITTED,
  routing: TaskState.TASK_STATE_SUBMITTED,
  delivered: TaskState.TASK_STATE_SUBMITTED,
  ack_received: TaskState.TASK_STATE_WORKING,
  input_required: TaskState.TASK_STATE_INPUT_REQUIRED,
  completed: TaskState.TASK_STATE_COMPLETED,
  failed: TaskState.TASK_STATE_FAILED,
  cancelled: TaskState.TASK_STATE_CANCELED,
  expired: TaskState.TASK_STATE_FAILED,
};

export const contextOf = (task: TaskView): string => task.session ?? task.id;

/** Chunks are appended to a task's one artifact, and the result then replaces them. */
export const artifactOf = (parts: Part[]): Artifact => ({
  ...Artifact.fromJSON({ artifactId: "result", name: "result" }),
  parts,
});

export function statusOf(task: TaskView): TaskStatus {
  const state = STATES[task.state];
  const say = (key: string, parts: Part[]): Message => ({
    ...Message.fromJSON({
      messageId: `${task.id}.${key}`,
      role: "ROLE_AGENT",
      taskId: task.id,
      contextId: contextOf(task),
    }),
    parts,
  });
  const [asked] = openQuestions(task);
  const hasFailed = state === TaskState.TASK_STATE_FAILED || state === TaskState.TASK_STATE_CANCELED;
  const failure =
    hasFailed && task.error ? say("error", [textPart(`${task.error.code}: ${task.error.detail}`)]) : undefined;
  return { state, timestamp: task.updated_at, message: asked ? say(asked.id, partsOf(asked.question)) : failure };
}

export const metadataOf = ({ state, capability, trace_id, agent, attempt, error, usage }: TaskView) => ({
  "agent-reach": { state, capability, trace_id, agent, attempt, error, usage },
});

export const taskOf = (task: TaskView): Task => ({
  id: task.id,
  contextId: contextOf(task),
  status: statusOf(task),
  artifacts: task.result ? [artifactOf(partsOf(task.result))] : [],
  history: [],
  metadata: metadataOf(task),
});
