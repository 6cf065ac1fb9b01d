// A run's log holds a small result itself. For a larger one it names the step's task, whose records last as long as the run's.
import { ReachError } from "../../protocol/errors.js";
import { isBlob, Payload } from "../../protocol/payload.js";
import type { Results } from "../../protocol/workflow/results.js";
import type { Context } from "../context.js";

const MAX_LOGGED_RESULT = 4 * 1024;
export const MAX_CACHED_RESULTS = 32 * 1024 * 1024;
/** Reads as the name of an object, and so as a result that must be loaded. No object has such a name. */
const IN_TASK = "@step:";
const LOADS_AT_ONCE = 16;

/** What the log says of the packed result of a task that the run itself made. */
export function logResult(results: Results, taskId: string, packed: string): string {
  if (packed.length <= MAX_LOGGED_RESULT || isBlob(packed)) return packed;
  if (results.size < MAX_CACHED_RESULTS) results.provide(IN_TASK + taskId, Payload.fromLine(packed));
  return IN_TASK + taskId;
}

export async function loadResults(context: Context, results: Results, wanted: string[]): Promise<void> {
  const load = async (packed: string) => results.provide(packed, await loadResult(context, packed));
  for (let at = 0; at < wanted.length; at += LOADS_AT_ONCE)
    await Promise.all(wanted.slice(at, at + LOADS_AT_ONCE).map(load));
}

async function loadResult({ store, blobs }: Context, packed: string): Promise<Payload> {
  const body = packed.startsWith(IN_TASK) ? (await store.read(packed.slice(IN_TASK.length)))?.body : packed;
  if (body === undefined) throw new ReachError("NOT_FOUND", "A step's result has passed the mesh's retention.");
  return blobs.unpack(body);
}
