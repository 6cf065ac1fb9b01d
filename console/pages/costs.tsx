import type { CostDimension, CostRow, Costs } from "../../protocol/reports.js";
import { request } from "../api/client.js";
import { useLive } from "../api/queries.js";
import { linkTo, linkWith, type Params, useRoute } from "../state/route.js";
import { amount, count, duration, NONE, percent } from "../text/format.js";
import { type Phrase, t } from "../text/translate.js";
import { Action } from "../ui/action.js";
import { type Options, SelectFilter, Tabs, TextFilter } from "../ui/filters.js";
import { Card, Meter, Page, Stat } from "../ui/layout.js";
import { Empty, Loaded, NoMatch } from "../ui/states.js";
import { type Column, PagedTable } from "../ui/table.js";

const NAMES: Record<CostDimension, Phrase> = {
  tenant: "Tenant",
  capability: "Capability",
  agent: "Agent",
  trace: "Trace",
};
/** What a click on a row breaks it down by. */
const FINER = { tenant: "capability", capability: "agent", agent: "trace" } as const;
const UNITS = new Map<string, Phrase>([
  ["tokens", "Tokens"],
  ["input_tokens", "Input tokens"],
  ["output_tokens", "Output tokens"],
]);

function unitName(unit: string): string {
  const known = UNITS.get(unit);
  return known ? t(known) : unit;
}

async function download(query: Params): Promise<void> {
  const href = URL.createObjectURL(await (await request("costs", { query: { ...query, format: "csv" } })).blob());
  Object.assign(document.createElement("a"), { href, download: "costs.csv" }).click();
  URL.revokeObjectURL(href);
}

function Report({ costs: { by, units, rows, total, omitted } }: { costs: Costs }) {
  const [dimension = "tenant"] = by;
  const rowsWith = (unit: string) => rows.filter(({ usage }) => usage[unit]).length;
  const [lead] = units.toSorted((a, b) => rowsWith(b) - rowsWith(a));
  const shareOf = (row: CostRow) =>
    (lead ? (row.usage[lead] ?? 0) / (total.usage[lead] ?? 0) : row.run_ms / total.run_ms) || 0;
  const columns: Column<CostRow>[] = [
    { name: t(NAMES[dimension]), cell: (row) => row[dimension] ?? NONE },
    {
      name: t("Share of {unit}", { unit: lead ? unitName(lead) : t("Run time") }),
      cell: (row) => <Meter share={shareOf(row)} label={percent(shareOf(row))} />,
    },
    ...units.map((unit) => ({
      name: unitName(unit),
      numeric: true,
      minor: unit.includes("_"),
      cell: ({ usage }: CostRow) => (usage[unit] ? amount(usage[unit], unit) : NONE),
    })),
    { name: t("Attempts"), numeric: true, cell: ({ attempts }) => count(attempts) },
    { name: t("Run time"), numeric: true, cell: ({ run_ms }) => duration(run_ms) },
  ];
  const linkOf = (row: CostRow) =>
    dimension === "trace"
      ? linkTo("traces", { id: row.trace ?? undefined })
      : linkWith({ [dimension]: row[dimension] ?? undefined, by: FINER[dimension], page: undefined });
  return (
    <>
      <div className="stats">
        {units
          .filter((unit) => !unit.includes("_"))
          .map((unit) => (
            <Stat key={unit} name={unitName(unit)} value={amount(total.usage[unit] ?? 0, unit)} />
          ))}
        <Stat name={t("Attempts")} value={count(total.attempts)} />
        <Stat name={t("Run time")} value={duration(total.run_ms)} />
      </div>
      <Card flush>
        <PagedTable rows={rows} columns={columns} keyOf={(row) => String(row[dimension])} linkOf={linkOf} />
      </Card>
      {omitted > 0 && (
        <p className="muted">{t("{n} smaller rows are left out. The totals include them.", { n: count(omitted) })}</p>
      )}
    </>
  );
}

export function CostsPage() {
  const { by = "tenant", since = "24h", tenant, capability, agent } = useRoute().params;
  const filters = {
    by,
    since,
    tenant: tenant?.trim(),
    capability: capability?.trim(),
    agent: agent?.trim(),
    limit: 1000,
  };
  const query = useLive<Costs>("costs", filters, { isList: true, every: () => 5000 });
  const periods: Options = [
    ["1h", t("Last hour")],
    ["24h", t("Last 24 hours")],
    ["7d", t("Last 7 days")],
    ["30d", t("Last 30 days")],
  ];
  const nothing =
    tenant || capability || agent ? (
      <NoMatch icon="costs" page={linkTo("costs", { by, since })} />
    ) : (
      <Empty
        icon="costs"
        title={t("No work was done in this period")}
        command="ctx.usage({ tokens: 1200, cost: 0.004 })"
      >
        {t("Run time is counted for all work. Tokens and money appear when agents report them.")}
      </Empty>
    );
  return (
    <Page
      title={t("Costs")}
      note={t("What agents reported, failed attempts included.")}
      tools={<Action run={() => download(filters)}>{t("Download CSV")}</Action>}
    >
      <div className="row">
        <Tabs
          param="by"
          name={t("Group by")}
          options={Object.entries(NAMES).map(([value, name]) => [value, t(name)])}
        />
        <SelectFilter param="since" name={t("Period")} options={periods} usual="24h" />
        <TextFilter param="tenant" name={t("Tenant")} />
        <TextFilter param="capability" name={t("Capability")} />
        <TextFilter param="agent" name={t("Agent")} />
      </div>
      <Loaded query={query}>
        {(costs) => (costs.rows.length > 0 ? <Report costs={costs} /> : <Card>{nothing}</Card>)}
      </Loaded>
    </Page>
  );
}
