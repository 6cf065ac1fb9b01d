import { roleOf, serviceOf } from "../../protocol/names.js";
import {
  addTiming,
  countOf,
  failuresOf,
  newTiming,
  STATISTICS_TOPIC,
  type Statistics,
  statisticsSchema,
  type Timing,
} from "../../protocol/statistics.js";
import { ANY_ADDRESS, senderOf, subjects } from "../../protocol/subjects.js";
import { priorityOf } from "../../protocol/task.js";
import type { Context } from "../context.js";
import { entryOf } from "../maps.js";
import { BACKLOG_TOPIC, type BacklogReport, backlogReportSchema } from "../tasks/backlog.js";
import { Counters } from "./counters.js";

export const STEP = 5000;
export const LONGEST_WINDOW = 3_600_000;
/** Rates by agent, capability and edge cover this long. */
export const RECENT = 30_000;
const MAX_EDGES = 5000;

export interface Edge {
  caller: string;
  agent: string;
  capability: string;
  count: number;
  failures: number;
}

/** What happened in one step of time. */
export interface Slot {
  requests: Timing;
  /** The deepest that each priority's backlog was seen. */
  backlog: Record<string, number>;
  /** Let go once the slot is no longer recent. */
  detail?: {
    capabilities: Map<string, Timing>;
    agents: Map<string, Timing>;
    edges: Map<string, Edge>;
    ejectedAt: Map<string, number>;
  };
}

/** A gateway's sum of every sidecar's reports. It needs no registry, and each gateway arrives at the same figures. */
export class MeshStatistics {
  readonly counters = new Counters();
  readonly since: number;
  /** By their start. */
  readonly slots = new Map<number, Slot>();
  readonly #context: Context;
  readonly #loads = new Map<string, { busy: number; waiting: number; at: number }>();
  #backlog: { report: BacklogReport; at: number } | undefined;

  constructor(context: Context) {
    const { broker, self, clock, observer } = context;
    this.#context = context;
    this.since = clock.now();
    observer.meter.listeners.push((report) => this.#add(self.agent_id, report));
    broker.listen(subjects.gossip(STATISTICS_TOPIC, ANY_ADDRESS), (message) => {
      const { agent_id, incarnation } = senderOf(message.subject);
      if (incarnation !== self.incarnation) this.#add(agent_id, statisticsSchema.parse(message.json()));
    });
    broker.listen(subjects.gossip(BACKLOG_TOPIC, ANY_ADDRESS), (message) => {
      const report = backlogReportSchema.parse(message.json());
      this.#backlog = { report, at: clock.now() };
      const { backlog } = this.#slot();
      for (const { priority, waiting } of this.backlog) {
        if (waiting > 0) backlog[priority] = Math.max(backlog[priority] ?? 0, waiting);
      }
    });
  }

  get sweep(): BacklogReport | undefined {
    return this.#backlog?.report;
  }

  /** One row for each priority, the most urgent first. */
  get backlog(): { priority: number; waiting: number; running: number; oldest_ms: number }[] {
    const rows = Array.from({ length: 10 }, (_, at) => ({ priority: 10 - at, waiting: 0, running: 0, oldest_ms: 0 }));
    const { report, at = 0 } = this.#backlog ?? {};
    for (const { level, waiting, running, oldest_at = at } of report?.queues ?? []) {
      const row = rows[10 - priorityOf(level)];
      if (!row) continue;
      row.waiting += waiting;
      row.running += running;
      row.oldest_ms = Math.max(row.oldest_ms, at - oldest_at);
    }
    return rows;
  }

  /** An agent with work reports every second, so one that has long been silent has none. */
  loadOf(agentId: string): { busy: number; waiting: number } {
    const { busy = 0, waiting = 0, at = 0 } = this.#loads.get(agentId) ?? {};
    const restarted = at < (this.#context.directory.card(agentId)?.started_at ?? 0);
    return restarted || this.#context.clock.now() - at > RECENT ? { busy: 0, waiting: 0 } : { busy, waiting };
  }

  #add(agent: string, report: Statistics): void {
    const now = this.#context.clock.now();
    this.counters.add(agent, report);
    if (report.busy + report.waiting === 0) this.#loads.delete(agent);
    else this.#loads.set(agent, { busy: report.busy, waiting: report.waiting, at: now });

    const { requests, detail } = this.#slot();
    if (!detail) return;
    for (const { capability, timing } of report.requests) {
      addTiming(requests, timing);
      addTiming(entryOf(detail.capabilities, capability, newTiming), timing);
    }
    for (const { capability, caller: source, timing } of report.attempts) {
      addTiming(entryOf(detail.agents, agent, newTiming), timing);
      // Each run of a command has an id of its own.
      const caller = roleOf(source) === "agent" ? source : serviceOf(source);
      const key = `${caller}\n${agent}\n${capability}`;
      if (detail.edges.size >= MAX_EDGES && !detail.edges.has(key)) continue;
      const edge = entryOf(detail.edges, key, () => ({ caller, agent, capability, count: 0, failures: 0 }));
      edge.count += countOf(timing);
      edge.failures += failuresOf(timing);
    }
    for (const ejected of report.ejected) detail.ejectedAt.set(ejected, now);
  }

  #slot(): Slot {
    const now = this.#context.clock.now();
    return entryOf(this.slots, now - (now % STEP), () => {
      for (const [start, slot] of this.slots) {
        if (start < now - LONGEST_WINDOW - STEP) this.slots.delete(start);
        else if (start < now - RECENT - STEP) slot.detail = undefined;
      }
      for (const [agent, { at }] of this.#loads) if (now - at > RECENT) this.#loads.delete(agent);
      const detail = { capabilities: new Map(), agents: new Map(), edges: new Map(), ejectedAt: new Map() };
      return { requests: newTiming(), backlog: {}, detail };
    });
  }
}
