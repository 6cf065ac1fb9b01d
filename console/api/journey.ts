import type { Hop, Journey } from "../../protocol/reports.js";
import { path } from "./client.js";
import { useLive } from "./queries.js";
import { hasEnded } from "./types.js";

/** The last events of a call reach the gateway a little after its result, so a finished trace is still read again. */
export const useJourney = (id: string | undefined) =>
  useLive<Journey>(
    path`traces/${id ?? ""}`,
    {},
    {
      enabled: id !== undefined,
      every: (journey) => (journey && hasEnded(journey.state) ? 3000 : 1000) + 10 * (journey?.totals.hops ?? 0),
    },
  );

export interface HopRow {
  hop: Hop;
  depth: number;
}

/** Parents before their children, leaving out what is below a folded hop. */
export const flatten = (hops: Hop[], folded?: Set<string>, depth = 0): HopRow[] =>
  hops.flatMap((hop) => [{ hop, depth }, ...(folded?.has(hop.id) ? [] : flatten(hop.children, folded, depth + 1))]);

export const findHop = (journey: Journey | undefined, id: string | undefined): Hop | undefined =>
  flatten(journey?.hops ?? []).find(({ hop }) => hop.id === id)?.hop;
