import type { Overview } from "../../../protocol/reports.js";
import { useOverview } from "../../api/queries.js";
import { linkTo, useRoute } from "../../state/route.js";
import { bytes, count, duration, errorShare, rate } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Chart, type Line } from "../../ui/chart.js";
import { Tabs } from "../../ui/filters.js";
import { Card, Page, Stat } from "../../ui/layout.js";
import { Loaded } from "../../ui/states.js";
import { Table } from "../../ui/table.js";
import { isFailing, trafficColumns } from "../../ui/traffic-columns.js";
import { MeshGraph } from "./mesh-graph.js";

const BUSIEST = 8;

function Totals({ overview: { totals, agents, backlog, storage } }: { overview: Overview }) {
  const unwell = agents.filter(({ health }) => health !== "healthy").length;
  const oldest = Math.max(0, ...backlog.map(({ oldest_ms }) => oldest_ms));
  return (
    <div className="stats">
      <Stat
        name={t("Requests")}
        value={`${count(totals.rate)}/s`}
        note={t("{busy} of {capacity} slots busy", { busy: count(totals.busy), capacity: count(totals.capacity) })}
      />
      <Stat
        name={t("Errors")}
        value={errorShare(totals)}
        bad={isFailing(totals)}
        note={<a href={linkTo("traces", { state: "failed" })}>{t("See failures")}</a>}
      />
      <Stat name={t("Latency p95")} value={duration(totals.p95_ms)} note={`p50 ${duration(totals.p50_ms)}`} />
      <Stat
        name={t("Backlog")}
        value={count(totals.backlog)}
        note={totals.backlog > 0 ? t("Oldest: {age}", { age: duration(oldest) }) : t("Nothing waits")}
      />
      <Stat
        name={t("Agents")}
        value={count(totals.agents)}
        note={t("{n} healthy", { n: count(agents.length - unwell) })}
      />
      <Stat
        name={t("Storage")}
        value={bytes(storage.used)}
        note={storage.limit ? t("of {limit}", { limit: bytes(storage.limit) }) : t("No limit set")}
      />
    </div>
  );
}

function Charts({ points }: Overview["series"]) {
  const times = points.map(({ at }) => Date.parse(at));
  const line = (name: string, color: string, read: (point: (typeof points)[number]) => number | null): Line => ({
    name,
    color,
    values: points.map(read),
  });
  const waited = new Set(points.flatMap(({ backlog }) => Object.keys(backlog).filter((priority) => backlog[priority])));
  const priorities = waited.size > 0 ? [...waited].sort((a, b) => Number(b) - Number(a)) : ["5"];
  const latency = [
    line("p50", "--series-2", ({ p50_ms }) => p50_ms),
    line("p95", "--series-5", ({ p95_ms }) => p95_ms),
    line("p99", "--series-8", ({ p99_ms }) => p99_ms),
  ];
  const backlog = priorities.map((priority) =>
    line(`P${priority}`, `--series-${priority}`, (point) => point.backlog[priority] ?? 0),
  );
  return (
    <div className="charts">
      <Chart title={t("Rate")} times={times} format={rate} lines={[line("", "--series-5", (point) => point.rate)]} />
      <Chart
        title={t("Errors")}
        times={times}
        format={rate}
        lines={[line("", "--series-10", (point) => point.error_rate)]}
      />
      <Chart title={t("Latency")} times={times} format={duration} lines={latency} />
      <Chart title={t("Backlog by priority")} times={times} format={count} lines={backlog} />
    </div>
  );
}

function Rankings({ overview: { capabilities, backlog } }: { overview: Overview }) {
  const queues = backlog.filter(({ waiting, running }) => waiting + running > 0);
  return (
    <div className="columns">
      {capabilities.length > 0 && (
        <Card title={t("Busiest capabilities")} flush>
          <Table
            rows={capabilities.toSorted((a, b) => b.rate - a.rate).slice(0, BUSIEST)}
            keyOf={({ capability }) => capability}
            linkOf={({ capability }) => linkTo("capabilities", { name: capability })}
            columns={[
              { name: t("Capability"), cell: ({ capability }) => capability },
              ...trafficColumns((row: (typeof capabilities)[number]) => row),
            ]}
          />
        </Card>
      )}
      {queues.length > 0 && (
        <Card title={t("Queues")} flush>
          <Table
            rows={queues.toSorted((a, b) => b.priority - a.priority)}
            keyOf={({ priority }) => String(priority)}
            columns={[
              { name: t("Priority"), cell: ({ priority }) => `P${priority}` },
              { name: t("Waiting"), numeric: true, cell: ({ waiting }) => count(waiting) },
              { name: t("Running"), numeric: true, cell: ({ running }) => count(running) },
              {
                name: t("Oldest"),
                numeric: true,
                cell: ({ waiting, oldest_ms }) => duration(waiting ? oldest_ms : null),
              },
            ]}
          />
        </Card>
      )}
    </div>
  );
}

export function OverviewPage() {
  const query = useOverview(useRoute().params.window);
  const windows = (
    <Tabs
      param="window"
      name={t("Period")}
      options={[
        ["5m", t("5 min")],
        ["15m", t("15 min")],
        ["1h", t("1 hour")],
      ]}
    />
  );
  return (
    <Page title={t("Overview")} tools={windows}>
      <Loaded query={query}>
        {(overview) => (
          <>
            <Totals overview={overview} />
            <MeshGraph overview={overview} />
            <Charts {...overview.series} />
            <Rankings overview={overview} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
