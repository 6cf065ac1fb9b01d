import { keepPreviousData, QueryClient, type UseQueryResult, useQuery } from "@tanstack/react-query";
import type { Overview } from "../../protocol/reports.js";
import { token } from "../state/preferences.js";
import type { Params } from "../state/route.js";
import { fetchJson } from "./client.js";
import type { Agent } from "./types.js";

const LIVE_MS = 2000;
const READ_MS = 10_000;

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
}

/** Reads a route again and again while the tab is visible. */
export function useLive<T>(route: string, query: Params = {}, options: LiveOptions<T> = {}): UseQueryResult<T> {
  const { every = () => LIVE_MS, isList, enabled } = options;
  return useQuery<T>({
    queryKey: [route, query],
    queryFn: ({ signal }) =>
      fetchJson<T>(route, { query, signal: AbortSignal.any([signal, AbortSignal.timeout(READ_MS)]) }),
    refetchInterval: ({ state }) => (state.error ? LIVE_MS : every(state.data)),
    placeholderData: isList ? keepPreviousData : undefined,
    enabled,
  });
}

export const slowly = () => 5 * LIVE_MS;

export const useOverview = (window = "5m") => useLive<Overview>("overview", { window }, { isList: true });

/** Cards carry schemas, so a large mesh's list is read less often. */
export const useAgents = () =>
  useLive<{ agents: Agent[] }>(
    "agents",
    { all: "true" },
    { every: (data) => Math.max(LIVE_MS, (data?.agents.length ?? 0) * 10) },
  );
