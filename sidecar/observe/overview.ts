import { poolOfOne } from "../../protocol/card.js";
import type { AgentLoad, Overview, Traffic } from "../../protocol/reports.js";
import {
  addTiming,
  countOf,
  failuresOf,
  newTiming,
  percentile,
  rounded,
  type Timing,
} from "../../protocol/statistics.js";
import type { Context } from "../context.js";
import { entryOf, groupBy, sumOf } from "../maps.js";
import { isoOf } from "./hop.js";
import { type Edge, type MeshStatistics, RECENT, STEP } from "./mesh-statistics.js";

/** An agent is degraded when at least this share of its recent work failed. */
const DEGRADED_SHARE = 0.2;
const EJECTED_FOR = 10_000;
const MAX_EDGES = 1000;

function trafficOf(timing: Timing, ms: number): Traffic {
  const at = (share: number) => {
    const value = percentile(timing, share);
    return value === null ? null : rounded(value);
  };
  const rates = { rate: perSecond(countOf(timing), ms), error_rate: perSecond(failuresOf(timing), ms) };
  return { ...rates, p50_ms: at(0.5), p95_ms: at(0.95), p99_ms: at(0.99) };
}

const perSecond = (count: number, ms: number): number => rounded((count * 1000) / ms);

function sumRecent({ slots, since }: MeshStatistics, now: number) {
  const from = now - (now % STEP) - RECENT + STEP;
  const requests = newTiming();
  const [capabilities, agents] = [new Map<string, Timing>(), new Map<string, Timing>()];
  const edges = new Map<string, Edge>();
  const ejectedAt = new Map<string, number>();
  for (let start = from; start <= now; start += STEP) {
    const slot = slots.get(start);
    if (!slot?.detail) continue;
    addTiming(requests, slot.requests);
    for (const [name, timing] of slot.detail.capabilities) addTiming(entryOf(capabilities, name, newTiming), timing);
    for (const [name, timing] of slot.detail.agents) addTiming(entryOf(agents, name, newTiming), timing);
    for (const [agent, at] of slot.detail.ejectedAt) ejectedAt.set(agent, at);
    for (const [key, edge] of slot.detail.edges) {
      const sum = entryOf(edges, key, () => ({ ...edge, count: 0, failures: 0 }));
      sum.count += edge.count;
      sum.failures += edge.failures;
    }
  }
  return { requests, capabilities, agents, edges, ejectedAt, ms: Math.max(now - Math.max(from, since), 1000) };
}

/** Only steps that have ended: one under way would always look like a fall. */
function seriesOf({ slots, since }: MeshStatistics, now: number, window: number): Overview["series"] {
  const points: Overview["series"]["points"] = [];
  const from = Math.max(now - window, since);
  for (let start = from - (from % STEP); start + STEP <= now; start += STEP) {
    const { requests = newTiming(), backlog = {} } = slots.get(start) ?? {};
    const ms = Math.max(start + STEP - Math.max(start, since), 1000);
    points.push({ at: isoOf(start + STEP), ...trafficOf(requests, ms), backlog });
  }
  return { step_ms: STEP, points };
}

export function overviewOf(
  { clock, directory, broker }: Context,
  statistics: MeshStatistics,
  window: number,
): Overview {
  const now = clock.now();
  const recent = sumRecent(statistics, now);
  const { queues = [], storage } = statistics.sweep ?? {};
  const queuesOf = groupBy(queues, ({ pool }) => pool);
  const agents = directory
    .agents()
    .filter(({ status }) => status !== "offline")
    .map(({ agent_id, version, status, capabilities, capacity, pool }): AgentLoad => {
      const traffic = trafficOf(recent.agents.get(agent_id) ?? newTiming(), recent.ms);
      let health: AgentLoad["health"] = traffic.error_rate > traffic.rate * DEGRADED_SHARE ? "degraded" : "healthy";
      if (now - (recent.ejectedAt.get(agent_id) ?? 0) < EJECTED_FOR) health = "ejected";
      if (status === "down") health = "down";
      const own = [pool, poolOfOne(agent_id)].flatMap((name) => queuesOf.get(name) ?? []);
      const load = { capacity, ...statistics.loadOf(agent_id), backlog: sumOf(own, ({ waiting }) => waiting) };
      return {
        agent_id,
        version,
        status,
        health,
        capabilities: capabilities.map(({ name }) => name),
        ...load,
        ...traffic,
      };
    });
  const { backlog } = statistics;
  return {
    now: isoOf(now),
    since: isoOf(statistics.since),
    registry_up: directory.registry.isUp,
    broker_up: broker.connected,
    storage: { used: storage?.used ?? 0, limit: storage && storage.limit > 0 ? storage.limit : null },
    totals: {
      ...trafficOf(recent.requests, recent.ms),
      agents: agents.length,
      busy: sumOf(agents, ({ busy }) => busy),
      capacity: sumOf(agents, ({ capacity }) => capacity),
      backlog: sumOf(backlog, ({ waiting }) => waiting),
    },
    backlog: backlog.filter(({ waiting, running }) => waiting + running > 0),
    series: seriesOf(statistics, now, window),
    capabilities: Array.from(recent.capabilities, ([capability, timing]) => ({
      capability,
      ...trafficOf(timing, recent.ms),
    })).sort((a, b) => b.rate - a.rate),
    agents,
    edges: [...recent.edges.values()]
      .sort((a, b) => b.count - a.count)
      .slice(0, MAX_EDGES)
      .map(({ count, failures, ...ends }) => ({
        ...ends,
        rate: perSecond(count, recent.ms),
        error_rate: perSecond(failures, recent.ms),
      })),
  };
}
