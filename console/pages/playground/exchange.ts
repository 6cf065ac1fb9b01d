import { useEffect, useRef, useState } from "react";
import { events, type Problem, path, post, problemOf } from "../../api/client.js";
import type { Explanation, Receipt, Task } from "../../api/types.js";
import type { Params } from "../../state/route.js";

export interface Draft {
  capability: string;
  isTask: boolean;
  body: string;
  query: Params;
}

/** One request, as far as it has come. */
export interface Exchange {
  /** Undefined if the route was only explained. */
  state?: string;
  explanation?: Explanation;
  chunks: unknown[];
  task?: Task;
  id?: string;
  traceId?: string;
  agent?: string;
  outcome?: { result: unknown };
  error?: Problem;
}

type Update = (change: (exchange: Exchange) => Partial<Exchange>) => void;

function changeFor(event: string | undefined, data: unknown, { chunks }: Exchange): Partial<Exchange> {
  if (event === "chunk") return { chunks: [...chunks, data] };
  if (event === "attempt") return { chunks: [] };
  if (event === "result") return { state: "completed", outcome: { result: data } };
  if (event === "meta") {
    const meta = data as { agent: string; message_id: string; trace_id: string };
    return { agent: meta.agent, id: meta.message_id, traceId: meta.trace_id };
  }
  if (event !== "state") return {};
  const task = data as Task;
  const outcome = task.state === "completed" ? { result: task.result } : undefined;
  return { task, state: task.state, agent: task.agent, error: task.error, outcome };
}

async function deliver({ capability, isTask, body, query }: Draft, signal: AbortSignal, update: Update): Promise<void> {
  let stream = events(path`call/${capability}`, { method: "POST", query, body, signal });
  if (isTask) {
    const { id, trace_id } = await post<Receipt>(path`submit/${capability}`, { query, body, signal });
    update(() => ({ id, traceId: trace_id }));
    stream = events(path`tasks/${id}/events`, { signal });
  }
  for await (const { event, data } of stream) update((exchange) => changeFor(event, data, exchange));
}

/** A new request ends the watch on the last one. That cancels a call, and leaves a task running. */
export function useExchange() {
  const [exchange, setExchange] = useState<Exchange>();
  const current = useRef<AbortController>(undefined);
  useEffect(() => () => current.current?.abort(), []);

  async function start(draft: Draft, onlyExplain: boolean): Promise<void> {
    current.current?.abort();
    current.current = new AbortController();
    const { signal } = current.current;
    const update: Update = (change) =>
      signal.aborted || setExchange((before) => before && { ...before, ...change(before) });
    setExchange({ chunks: [], state: onlyExplain ? undefined : draft.isTask ? "pending" : "running" });
    try {
      // Asked first, so that it shows the field as the request met it, without the request's own load.
      const explaining = post<Explanation>(path`explain/${draft.capability}`, {
        query: draft.query,
        body: draft.body,
        signal,
      });
      const explanation = await (onlyExplain ? explaining : explaining.catch(() => undefined));
      update(() => ({ explanation }));
      if (!onlyExplain) await deliver(draft, signal, update);
    } catch (thrown) {
      const error = problemOf(thrown);
      const state = error.code === "DISCONNECTED" ? "unknown" : "failed";
      update((before) => ({ error, state: before.state && state, traceId: before.traceId ?? error.trace_id }));
    }
  }

  function cancelCall(): void {
    current.current?.abort();
    setExchange((before) => before && { ...before, state: "cancelled" });
  }

  return { exchange, start, cancelCall };
}
