import { keepPreviousData, QueryClient, type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { Overview } from "../../protocol/reports.js";
import { token } from "../state/preferences.js";
import type { Params } from "../state/route.js";
import { ANSWER_MS, fetchJson } from "./client.js";
import type { Agent } from "./types.js";

const LIVE_MS = 2000;

// A gateway on this machine answers also when the browser thinks that it is offline.
export const queries = new QueryClient({
  defaultOptions: {
    queries: { retry: false, networkMode: "always", gcTime: 60_000 },
    mutations: { networkMode: "always" },
  },
});
token.subscribe(() => queries.clear());

interface LiveOptions<T> {
  /** The pause between reads, which may depend on the last answer. */
  every?: (data: T | undefined) => number | false;
  /** Shows the last answer while one for other filters loads. */
  isList?: boolean;
  enabled?: boolean;
  patience?: number;
}

/** Reads a route again and again while the tab is visible. */
export function useLive<T>(route: string, query: Params = {}, options: LiveOptions<T> = {}): UseQueryResult<T> {
  const { every = () => LIVE_MS, isList, enabled, patience = ANSWER_MS } = options;
  return useQuery<T>({
    queryKey: [route, query],
    queryFn: ({ signal }) =>
      fetchJson<T>(route, { query, signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) }),
    refetchInterval: ({ state }) => (state.error ? LIVE_MS : every(state.data)),
    placeholderData: isList ? keepPreviousData : undefined,
    enabled,
  });
}

export const slowly = () => 5 * LIVE_MS;

/** A small mesh is read each second, and a large one less often. */
export const paceFor = (agents: unknown[] = []): number => Math.max(1000, agents.length * 5);

export const useOverview = (window = "5m") => useLive<Overview>("overview", { window }, { isList: true });

export const useAgents = () =>
  useLive<{ agents: Agent[] }>("agents", { all: "true" }, { every: (last) => paceFor(last?.agents) });
