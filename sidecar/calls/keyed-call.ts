import { formatDuration } from "../../protocol/duration.js";
import { ReachError } from "../../protocol/errors.js";
import type { WorkOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import type { CallResult, Origin } from "../requests.js";
import type { Tasks } from "../tasks/tasks.js";
import { ChunkRelay } from "./chunk-relay.js";

/** A call that needs storage, such as one with an idempotency key, runs as a task and waits for it. */
export async function callAsTask(
  tasks: Tasks,
  capability: string,
  input: Payload,
  options: WorkOptions,
  origin: Origin,
  defaultTimeout: number,
): Promise<CallResult> {
  const ttl = options.timeout ?? defaultTimeout;
  const patience = (options.delay ?? 0) + ttl;
  // A repeat under the same key finds the same task, so ending the work with the wait would fail every repeat too.
  const { timeout, ...rest } = options;
  const terms = options.idempotency_key === undefined ? options : { ...rest, min_timeout: timeout };
  // The caller may give up after `patience`, so the task must not start later than that. A ttl counts after the delay.
  const { id, trace_id } = await tasks.submit(capability, input, { ttl, ...terms }, origin);
  const timeUp = new AbortController();
  const giveUp = () => timeUp.abort();
  // With no timeout of the caller's, the task's ttl and the capability's own timeout bound the wait.
  const timer = timeout === undefined ? undefined : setTimeout(giveUp, Math.min(patience, 2 ** 31 - 1));
  const waiter = { ...origin, signal: AbortSignal.any([timeUp.signal, ...(origin.signal ? [origin.signal] : [])]) };
  try {
    if (origin.onChunk) {
      const chunks = new ChunkRelay(origin);
      for await (const event of tasks.events(id, undefined, waiter)) {
        if (event.type === "chunk") chunks.pass(event.chunk, event.attempt);
        else if (event.task.state === "completed") chunks.heardFrom(event.task.attempt);
      }
    }
    return await tasks.result(id, waiter);
  } catch (thrown) {
    if (!timeUp.signal.aborted) throw thrown;
    const detail = `The task ${id} did not finish within ${formatDuration(patience)}. Ask for it by that id, or repeat the call with the same key.`;
    const error = new ReachError("TIMEOUT", detail);
    error.traceId = trace_id;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
