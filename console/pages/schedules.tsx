import { fetchJson, path, post } from "../api/client.js";
import { useLive } from "../api/queries.js";
import type { ScheduleView } from "../api/types.js";
import { go, linkTo, linkWith, useRoute } from "../state/route.js";
import { count, moment, NONE } from "../text/format.js";
import { t } from "../text/translate.js";
import { Action } from "../ui/action.js";
import { Badge } from "../ui/badge.js";
import { matches, TextFilter } from "../ui/filters.js";
import { Card, Facts, Page, Panel, Section } from "../ui/layout.js";
import { Payload } from "../ui/payload.js";
import { Empty, Loaded, NoMatch } from "../ui/states.js";
import { type Column, PagedTable } from "../ui/table.js";

interface Schedule extends ScheduleView {
  definition: { cron?: string; timezone?: string; every?: string; capability?: string; workflow?: string };
}

function Rule({ definition: { cron, timezone = "UTC", every = "" } }: Schedule) {
  if (!cron) return t("Every {interval}", { interval: every });
  return (
    <>
      <code className="tag">{cron}</code> <span className="muted">{timezone}</span>
    </>
  );
}

function LastTick({ last, definition }: Schedule) {
  if (!last) return NONE;
  return (
    <>
      <a href={linkTo(definition.workflow ? "workflows" : "tasks", { id: last.task })}>{moment(last.at)}</a>{" "}
      {last.state && <Badge state={last.state} />}
    </>
  );
}

const columns = (): Column<Schedule>[] => [
  { name: t("Schedule"), cell: ({ name }) => name },
  { name: t("State"), cell: ({ state }) => <Badge state={state} /> },
  { name: t("When"), cell: (schedule) => <Rule {...schedule} /> },
  {
    name: t("Starts"),
    minor: true,
    cell: ({ definition }) => definition.capability ?? `workflow:${definition.workflow}`,
  },
  { name: t("Last tick"), minor: true, cell: (schedule) => <LastTick {...schedule} /> },
  { name: t("Next tick"), numeric: true, cell: ({ next_at }) => moment(next_at) },
];

function Details({ schedule }: { schedule: Schedule }) {
  const { name, state } = schedule;
  const route = path`schedules/${name}`;
  const remove = () => fetchJson(route, { method: "DELETE" }).then(() => go(linkWith({ name: undefined })));
  return (
    <>
      <div className="row">
        <span className="grow">
          <Badge state={state} />
        </span>
        {state === "active" && <Action run={() => post(`${route}/pause`)}>{t("Pause")}</Action>}
        {state === "paused" && (
          <Action look="primary" run={() => post(`${route}/resume`)}>
            {t("Resume")}
          </Action>
        )}
        <Action look="danger" run={remove} confirm={t("Delete the schedule {name}? This cannot be undone.", { name })}>
          {t("Delete")}
        </Action>
      </div>
      <Facts
        pairs={[
          [t("When"), <Rule key="rule" {...schedule} />],
          [t("Next tick"), moment(schedule.next_at)],
          [t("Last tick"), <LastTick key="last" {...schedule} />],
          [
            t("Ticks"),
            t("{fired} fired, {skipped} skipped", { fired: count(schedule.fired), skipped: count(schedule.skipped) }),
          ],
        ]}
      />
      <Section title={t("Definition")}>
        <Payload value={schedule.definition} />
      </Section>
    </>
  );
}

export function SchedulesPage() {
  const { q, name } = useRoute().params;
  const query = useLive<{ schedules: Schedule[] }>("schedules");
  const all = query.data?.schedules ?? [];
  const rows = all.filter((each) => matches(q, each.name, each.definition.capability, each.definition.workflow));
  const selected = all.find((each) => each.name === name);
  return (
    <Page
      title={t("Schedules")}
      note={t("Times are in your browser's time zone.")}
      tools={<TextFilter param="q" name={t("Search")} />}
      panel={
        selected && (
          <Panel key={name} title={selected.name} param="name">
            <Details schedule={selected} />
          </Panel>
        )
      }
    >
      <Loaded query={query}>
        {() => (
          <Card flush>
            {all.length === 0 && (
              <Empty icon="schedules" title={t("No schedules")} command="agent-reach schedule apply schedule.yaml">
                {t("A schedule starts a task or a workflow by cron or by interval.")}
              </Empty>
            )}
            {all.length > 0 && rows.length === 0 && <NoMatch icon="schedules" page={linkTo("schedules")} />}
            {rows.length > 0 && (
              <PagedTable
                rows={rows}
                columns={columns()}
                keyOf={(each) => each.name}
                linkOf={(each) => linkWith({ name: each.name })}
                selected={name}
              />
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
