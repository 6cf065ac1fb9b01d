import type { HopSummary } from "../../../protocol/reports.js";
import { useLive } from "../../api/queries.js";
import { linkTo, useRoute } from "../../state/route.js";
import { duration, moment, NONE } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Badge } from "../../ui/badge.js";
import { type Options, SelectFilter, Tabs, TextFilter } from "../../ui/filters.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded, NoMatch } from "../../ui/states.js";
import { type Column, CursorPager, PAGE_SIZE, Table } from "../../ui/table.js";
import { stateOptions } from "../tasks/list.js";
import { JourneyPage } from "./journey.js";

const FILTERS = ["capability", "agent", "tenant", "kind", "state", "root", "min_duration", "since", "before"];

const columns = (): Column<HopSummary>[] => [
  { name: t("Capability"), cell: ({ capability }) => capability },
  { name: t("Kind"), minor: true, cell: ({ kind }) => <span className="tag">{t(kind)}</span> },
  { name: t("State"), cell: ({ state }) => <Badge state={state} /> },
  { name: t("Agent"), cell: ({ agent }) => agent ?? NONE },
  {
    name: t("Routing reason or error"),
    minor: true,
    cell: ({ error, reason }) => (
      <span className={error ? "bad toned" : "muted"} title={error?.detail ?? reason}>
        {error?.detail ?? reason}
      </span>
    ),
  },
  { name: t("Duration"), numeric: true, cell: ({ duration_ms }) => duration(duration_ms) },
  { name: t("Started"), numeric: true, cell: ({ started_at }) => moment(started_at) },
];

function History() {
  const { params } = useRoute();
  const filters = Object.fromEntries(FILTERS.map((name) => [name, params[name]?.trim()]));
  const query = useLive<{ hops: HopSummary[]; next?: string }>(
    "traces",
    { ...filters, limit: PAGE_SIZE },
    { isList: true },
  );
  const kinds: Options = [
    ["", t("Any kind")],
    ["call", t("call")],
    ["task", t("task")],
    ["run", t("run")],
  ];
  const durations: Options = [
    ["", t("Any duration")],
    ["100ms", "≥ 100 ms"],
    ["1s", "≥ 1 s"],
    ["10s", "≥ 10 s"],
    ["1m", "≥ 1 min"],
  ];
  const periods: Options = [
    ["", t("Any time")],
    ["15m", t("Last 15 minutes")],
    ["1h", t("Last hour")],
    ["24h", t("Last 24 hours")],
  ];
  const nothing = Object.values(filters).some(Boolean) ? (
    <NoMatch icon="traces" page={linkTo("traces")} />
  ) : (
    <Empty icon="traces" title={t("No traces yet")}>
      {t("Every call, task and workflow run leaves one.")}{" "}
      <a href={linkTo("playground")}>{t("Send one from the playground")}</a>
    </Empty>
  );
  return (
    <Page
      title={t("Traces")}
      note={t("Where each request went, and why. To open a trace by its id, press /.")}
      tools={
        <Tabs
          param="root"
          name={t("Depth")}
          options={[
            ["", t("All hops")],
            ["true", t("First hops only")],
          ]}
        />
      }
    >
      <div className="row">
        <TextFilter param="capability" name={t("Capability")} />
        <TextFilter param="agent" name={t("Agent")} />
        <TextFilter param="tenant" name={t("Tenant")} />
        <SelectFilter param="state" name={t("State")} options={stateOptions(t("Any state"))} />
        <SelectFilter param="kind" name={t("Kind")} options={kinds} />
        <SelectFilter param="min_duration" name={t("Duration")} options={durations} />
        <SelectFilter param="since" name={t("Period")} options={periods} />
      </div>
      <Loaded query={query}>
        {({ hops, next }) => (
          <Card flush>
            {hops.length === 0 ? (
              nothing
            ) : (
              <Table
                rows={hops}
                columns={columns()}
                keyOf={({ id }) => id}
                linkOf={(hop) => linkTo("traces", { id: hop.trace_id, hop: hop.id })}
              />
            )}
            <CursorPager next={next} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}

export function TracesPage() {
  const { id } = useRoute().params;
  return id ? <JourneyPage key={id} id={id} /> : <History />;
}
