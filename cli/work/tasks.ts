import { z } from "zod";
import { parseInput } from "../../protocol/errors.js";
import { tagSchema } from "../../protocol/names.js";
import { TASK_STATES } from "../../protocol/task.js";
import { toTraceId } from "../../protocol/trace.js";
import { ChunkRelay } from "../../sidecar/calls/chunk-relay.js";
import type { TaskView } from "../../sidecar/requests.js";
import { plain, printTable } from "../output.js";
import { withSidecar } from "../with-sidecar.js";
import { brief, ChunkPrinter, printEnding, printExactJson, printTask, reportEnding, toJson } from "./print.js";
import { readPayload } from "./request.js";
import { readWaitTime } from "./send.js";

export interface TaskFlags {
  json?: boolean;
  timeout?: string;
  after?: string;
  question?: string;
}

const filterSchema = z
  .object({
    state: z.enum(TASK_STATES),
    capability: tagSchema,
    tenant: z.string(),
    traceId: z.string().transform(toTraceId),
    parent: z.string(),
    limit: z.coerce.number().int().min(1),
  })
  .partial();

export const show = (id: string, { json }: TaskFlags) =>
  withSidecar(async ({ tasks }) => printTask(await tasks.get(id, undefined, { input: true }), json));

const act =
  (verb: "cancel" | "retry" | "replay") =>
  (id: string, { json }: TaskFlags) =>
    withSidecar(async ({ tasks }) => printTask(await tasks[verb](id), json));

export const cancel = act("cancel");
export const retry = act("retry");
export const replay = act("replay");

export async function wait(id: string, { timeout, json }: TaskFlags) {
  const ms = readWaitTime(timeout, "--timeout");
  await withSidecar(async ({ tasks }, signal) => printEnding(await tasks.wait(id, ms, { signal }), json));
}

export async function answer(id: string, value: string, { question, json }: TaskFlags) {
  const payload = await readPayload(value, "The answer");
  await withSidecar(async ({ tasks }) => printTask(await tasks.answer(id, question, payload), json));
}

export const events = (id: string, { after, json }: TaskFlags) =>
  withSidecar(async ({ tasks }, signal) => {
    const chunks = new ChunkPrinter();
    const relay = new ChunkRelay(chunks);
    for await (const event of tasks.events(id, after, { signal })) {
      if (json) console.log(toJson(event));
      else if (event.type === "chunk") relay.pass(event.chunk, event.attempt);
      else {
        if (event.task.state === "completed") relay.heardFrom(event.task.attempt);
        chunks.endLine();
        console.log(plain(describeState(event.task)));
      }
    }
    if (!signal.aborted) reportEnding(await tasks.get(id));
  });

function describeState({ updated_at, state, agent, result, questions = [] }: TaskView): string {
  const open = questions.filter(({ answer: given }) => !given).map(({ id, question }) => `${id}: ${brief(question)}`);
  return [updated_at, state, agent, ...open, result && brief(result)].filter(Boolean).join("  ");
}

export async function list(flags: TaskFlags) {
  const { traceId, parent, ...filter } = parseInput(filterSchema, flags, "The options");
  await withSidecar(async (sidecar) => {
    const tasks = await sidecar.tasks.list({ ...filter, trace_id: traceId, parent_id: parent });
    if (flags.json) return printExactJson({ tasks });
    if (tasks.length === 0) return console.log("No task matches.");
    printTable(
      ["ID", "STATE", "CAPABILITY", "PRIORITY", "ATTEMPT", "AGENT", "CREATED", "ERROR"],
      tasks.map((t) => [t.id, t.state, t.capability, t.priority, t.attempt, t.agent, t.created_at, t.error?.code]),
    );
  });
}
