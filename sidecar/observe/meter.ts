import type { Charge } from "../../protocol/ledger-entry.js";
import { HOP_KINDS, type HopKind } from "../../protocol/reports.js";
import {
  newTiming,
  OTHER,
  observe,
  STATISTICS_TOPIC,
  type Statistics,
  type Timing,
} from "../../protocol/statistics.js";
import { subjects } from "../../protocol/subjects.js";
import { addUsage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import type { Executor } from "../execution/executor.js";
import { entryOf } from "../maps.js";
import { Ticker } from "../ticker.js";
import { Counters } from "./counters.js";

const REPORT_EVERY = 1000;
/** Keeps a report small, however many callers and tenants there are. */
const MAX_ROWS = 200;

const newRequests = () => ({ retries: 0, timing: newTiming() });
const newCallers = () => new Map<string, Timing>();

/** Counts what this sidecar does, and tells the gateways every second. An idle sidecar has no timer and says nothing. */
export class Meter {
  /** Everything since the start. */
  readonly counters = new Counters();
  readonly listeners: ((report: Statistics) => void)[] = [];
  executor: Executor | undefined;

  readonly #context: Pick<Context, "broker" | "self" | "address">;
  readonly #ticker = new Ticker(REPORT_EVERY, () => this.report());
  readonly #requests: Record<HopKind, Map<string, ReturnType<typeof newRequests>>> = {
    call: new Map(),
    task: new Map(),
    run: new Map(),
  };
  /** By capability, then by caller. */
  readonly #attempts = new Map<string, Map<string, Timing>>();
  readonly #waits = new Map<number, Timing>();
  readonly #spent = new Map<string, Statistics["spent"][number]>();
  readonly #ejected: string[] = [];
  #active = false;
  #closed = false;

  constructor(context: Pick<Context, "broker" | "self" | "address">) {
    this.#context = context;
  }

  /** There is something to report. */
  wake(): void {
    if (this.#active || this.#closed) return;
    this.#active = true;
    this.#ticker.wake();
  }

  ended(kind: HopKind, capability: string, ms: number, errorCode?: string): void {
    observe(this.#requestsOf(kind, capability).timing, ms, errorCode);
  }

  retried(kind: HopKind, capability: string, times: number): void {
    this.#requestsOf(kind, capability).retries += times;
  }

  ran(capability: string, caller: string, ms: number, errorCode?: string): void {
    const callers = entryOf(this.#attempts, capability, newCallers);
    observe(entryOf(callers, bounded(callers, caller), newTiming), ms, errorCode);
    this.wake();
  }

  waited(priority: number, ms: number): void {
    observe(entryOf(this.#waits, priority, newTiming), ms);
    this.wake();
  }

  spent({ tenant: given, capability, usage }: Charge): void {
    if (!usage) return;
    const tenant = this.#spent.size < MAX_ROWS || this.#spent.has(`${capability}\n${given}`) ? given : OTHER;
    const row = entryOf(this.#spent, `${capability}\n${tenant}`, () => ({ tenant, capability, usage: {} }));
    row.usage = addUsage(row.usage, usage);
    this.wake();
  }

  ejected(agentId: string): void {
    this.#ejected.push(agentId);
    this.wake();
  }

  /** Sends what has gathered. Returns whether another report must follow. */
  report(): boolean {
    const { broker, self, address } = this.#context;
    // The client would drop it, so let it gather until the connection is back.
    if (!this.#active || !broker.connected) return this.#active;
    const report = this.#take();
    this.#active = report.busy + report.waiting > 0;
    this.counters.add(self.agent_id, report);
    for (const listener of this.listeners) listener(report);
    broker.publish(subjects.gossip(STATISTICS_TOPIC, address), JSON.stringify(report));
    return this.#active;
  }

  close(): void {
    this.report();
    this.#closed = true;
    this.#ticker.stop();
  }

  #requestsOf(kind: HopKind, capability: string) {
    this.wake();
    const known = this.#requests[kind];
    return entryOf(known, bounded(known, capability), newRequests);
  }

  #take(): Statistics {
    const { busySlots: busy = 0, load = 0 } = this.executor ?? {};
    const report: Statistics = {
      v: 1,
      requests: HOP_KINDS.flatMap((kind) =>
        Array.from(this.#requests[kind], ([capability, counts]) => ({ kind, capability, ...counts })),
      ),
      attempts: [...this.#attempts].flatMap(([capability, callers]) =>
        Array.from(callers, ([caller, timing]) => ({ capability, caller, timing })),
      ),
      waits: Array.from(this.#waits, ([priority, timing]) => ({ priority, timing })),
      spent: [...this.#spent.values()],
      ejected: this.#ejected.splice(0),
      busy,
      waiting: load - busy,
    };
    for (const map of [...Object.values(this.#requests), this.#attempts, this.#waits, this.#spent]) map.clear();
    return report;
  }
}

const bounded = (rows: Map<string, unknown>, key: string): string =>
  rows.size < MAX_ROWS || rows.has(key) ? key : OTHER;
