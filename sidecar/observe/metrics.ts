// Prometheus's text format. The histograms arrive already counted, which no client library accepts.
import { BOUNDS, OK, type Timing } from "../../protocol/statistics.js";
import type { Context } from "../context.js";
import { groupBy } from "../maps.js";
import type { Counters, Labels } from "./counters.js";
import type { MeshStatistics } from "./mesh-statistics.js";

type Rows<Value> = { labels?: Labels; value: Value }[];

const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

class Page {
  readonly lines: string[] = [];
  readonly #prefix: string;

  constructor(prefix: string) {
    this.#prefix = prefix;
  }

  family(type: "counter" | "gauge", name: string, help: string, rows: Rows<number> | number): void {
    this.#head(type, name, help);
    for (const { labels, value } of typeof rows === "number" ? [{ value: rows }] : rows)
      this.#sample(name, labels, value);
  }

  /** Counts by outcome. A rate needs two samples, so the usual error is there from the start, at zero. */
  outcomes(name: string, help: string, rows: Rows<Timing>): void {
    const counts = rows.flatMap(({ labels, value }) =>
      Object.entries({ [OK]: value.ok, AGENT_ERROR: 0, ...value.errors }).map(([code, count]) => ({
        labels: { ...labels, code },
        value: count,
      })),
    );
    this.family("counter", name, help, counts);
  }

  histogram(name: string, help: string, rows: Rows<Timing>): void {
    this.#head("histogram", name, help);
    for (const { labels, value } of rows) {
      let count = 0;
      for (const [at, inBucket] of value.buckets.entries()) {
        const bound = BOUNDS[at];
        count += inBucket;
        this.#sample(`${name}_bucket`, { ...labels, le: bound ? String(bound / 1000) : "+Inf" }, count);
      }
      this.#sample(`${name}_sum`, labels, value.sum / 1000);
      this.#sample(`${name}_count`, labels, count);
    }
  }

  #head(type: string, name: string, help: string): void {
    this.lines.push(`# HELP ${this.#prefix}${name} ${help}`, `# TYPE ${this.#prefix}${name} ${type}`);
  }

  #sample(name: string, labels: Labels = {}, value: number): void {
    const pairs = Object.entries(labels).map(([label, text]) => `${label}=${quoted(text)}`);
    this.lines.push(`${this.#prefix}${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}`);
  }
}

function startPage(prefix: string, { broker, directory }: Context, counters: Counters): Page {
  const page = new Page(prefix);
  const { requests, attempts, waits, retries, ejections, usage } = counters;
  page.family("gauge", "broker_up", "1 while connected to NATS.", Number(broker.connected));
  page.family("gauge", "registry_up", "1 while the registry's heartbeat is heard.", Number(directory.registry.isUp));
  page.outcomes("requests_total", "Calls, tasks and runs that ended, by their final outcome.", requests.rows);
  page.histogram(
    "request_duration_seconds",
    "From sending to the final outcome, with queues and retries.",
    requests.rows,
  );
  page.outcomes("attempts_total", "Attempts that agents ran, by outcome.", attempts.rows);
  page.histogram("attempt_duration_seconds", "How long an agent ran one attempt.", attempts.rows);
  page.histogram("queue_wait_seconds", "How long a task waited in a queue before an agent took it.", waits.rows);
  page.family("counter", "retries_total", "Work that was sent again, to the same agent or another.", retries.rows);
  page.family("counter", "ejections_total", "Times that a caller stopped using a failing agent.", ejections.rows);
  page.family("counter", "usage_total", "Tokens and money that agents reported.", usage.rows);
  return page;
}

function addLoad(page: Page, agents: { agent: string; busy: number; waiting: number }[]): void {
  const rows = (field: "busy" | "waiting") =>
    agents.map((one) => ({ labels: { agent: one.agent }, value: one[field] }));
  page.family("gauge", "busy_slots", "Slots with work in them.", rows("busy"));
  page.family("gauge", "waiting_calls", "Work that waits at the agent for a slot.", rows("waiting"));
}

/** One sidecar's own figures. They have names of their own, because a gateway's figures already include them. */
export function sidecarMetrics(context: Context): string {
  const { counters, executor } = context.observer.meter;
  const page = startPage("reach_sidecar_", context, counters);
  const { busySlots: busy = 0, load = 0 } = executor ?? {};
  addLoad(page, [{ agent: context.self.agent_id, busy, waiting: load - busy }]);
  return `${page.lines.join("\n")}\n`;
}

export function meshMetrics(context: Context, statistics: MeshStatistics): string {
  const page = startPage("reach_", context, statistics.counters);
  const online = context.directory.agents();
  const byStatus = groupBy(online, ({ status }): string => status);
  const counts = ["active", "draining", "down"].map((status) => ({
    labels: { status },
    value: byStatus.get(status)?.length ?? 0,
  }));
  page.family("gauge", "agents", "Agents that are online.", counts);
  page.family(
    "gauge",
    "slots",
    "An agent's capacity.",
    online.map((card) => ({ labels: { agent: card.agent_id }, value: card.capacity })),
  );
  addLoad(
    page,
    online.map(({ agent_id: agent }) => ({ agent, ...statistics.loadOf(agent) })),
  );

  const { backlog, sweep } = statistics;
  const byPriority = (amountOf: (row: (typeof backlog)[number]) => number) =>
    backlog.map((row) => ({ labels: { priority: String(row.priority) }, value: amountOf(row) }));
  page.family(
    "gauge",
    "queue_depth",
    "Tasks that wait for an agent.",
    byPriority((row) => row.waiting),
  );
  page.family(
    "gauge",
    "queue_oldest_seconds",
    "How long the oldest of them has waited.",
    byPriority((row) => row.oldest_ms / 1000),
  );
  page.family(
    "gauge",
    "stalled_pools",
    "Pools with waiting tasks and no agent taking them.",
    sweep?.stalled.length ?? 0,
  );
  page.family("gauge", "storage_used_bytes", "What the mesh stores at the broker.", sweep?.storage.used ?? 0);
  page.family(
    "gauge",
    "storage_limit_bytes",
    "The account's limit, or 0 if it has none.",
    Math.max(0, sweep?.storage.limit ?? 0),
  );
  return `${page.lines.join("\n")}\n`;
}
