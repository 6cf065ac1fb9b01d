import { useLive } from "../../api/queries.js";
import type { Task } from "../../api/types.js";
import { linkTo, linkWith, useRoute } from "../../state/route.js";
import { moment, NONE, shortId } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Badge, nameOf } from "../../ui/badge.js";
import { type Options, Tabs, TextFilter } from "../../ui/filters.js";
import { Card, Page, Panel } from "../../ui/layout.js";
import { Empty, Loaded, NoMatch } from "../../ui/states.js";
import { type Column, CursorPager, PAGE_SIZE, Table } from "../../ui/table.js";
import { TaskDetails } from "./details.js";

const STATES = [
  "input_required",
  "pending",
  "routing",
  "delivered",
  "ack_received",
  "completed",
  "failed",
  "cancelled",
  "expired",
];

export const stateOptions = (all: string): Options => [
  ["", all],
  ...STATES.map((state): Options[number] => [state, nameOf(state)]),
];

const columns = (): Column<Task>[] => [
  { name: t("Task"), cell: ({ id }) => <code>{shortId(id)}</code> },
  { name: t("Capability"), cell: ({ capability }) => capability },
  { name: t("State"), cell: ({ state }) => <Badge state={state} /> },
  { name: t("Agent"), minor: true, cell: ({ agent }) => agent ?? NONE },
  { name: t("Tenant"), minor: true, cell: ({ tenant }) => tenant },
  { name: t("Priority"), numeric: true, minor: true, cell: ({ priority }) => priority },
  { name: t("Attempts"), numeric: true, minor: true, cell: ({ attempt }) => attempt },
  { name: t("Created"), numeric: true, cell: ({ created_at }) => moment(created_at) },
];

export function TasksPage() {
  const { state, capability, tenant, parent_id, before, id } = useRoute().params;
  const filters = { state, capability: capability?.trim(), tenant: tenant?.trim(), parent_id, before };
  const query = useLive<{ tasks: Task[]; next?: string }>("tasks", { ...filters, limit: PAGE_SIZE }, { isList: true });
  const nothing = Object.values(filters).some(Boolean) ? (
    <NoMatch icon="tasks" page={linkTo("tasks")} />
  ) : (
    <Empty icon="tasks" title={t("No tasks yet")} command={`agent-reach submit translate '{"text":"你好"}'`}>
      {t("A task is stored until it is done, so it outlives restarts.")}{" "}
      <a href={linkTo("playground", { mode: "task" })}>{t("Send one from the playground")}</a>
    </Empty>
  );
  return (
    <Page
      title={t("Tasks")}
      tools={
        <>
          {parent_id && <TextFilter param="parent_id" name={t("Parent")} />}
          <TextFilter param="capability" name={t("Capability")} />
          <TextFilter param="tenant" name={t("Tenant")} />
        </>
      }
      panel={
        id && (
          <Panel key={id} title={`${t("Task")} ${shortId(id)}`} param="id">
            <TaskDetails id={id} />
          </Panel>
        )
      }
    >
      <Tabs param="state" name={t("State")} options={stateOptions(t("All"))} />
      <Loaded query={query}>
        {({ tasks, next }) => (
          <Card flush>
            {tasks.length === 0 ? (
              nothing
            ) : (
              <Table
                rows={tasks}
                columns={columns()}
                keyOf={(task) => task.id}
                linkOf={(task) => linkWith({ id: task.id })}
                selected={id}
              />
            )}
            <CursorPager next={next} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
