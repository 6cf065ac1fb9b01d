import { useLive } from "../../api/queries.js";
import { elapsed, workflowOf } from "../../api/runs.js";
import { hasEnded, type Task } from "../../api/types.js";
import { linkTo, useRoute } from "../../state/route.js";
import { duration, moment, shortId } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Badge } from "../../ui/badge.js";
import { SelectFilter, TextFilter } from "../../ui/filters.js";
import { Card, Page } from "../../ui/layout.js";
import { Empty, Loaded, NoMatch } from "../../ui/states.js";
import { type Column, CursorPager, PAGE_SIZE, Table } from "../../ui/table.js";
import { stateOptions } from "../tasks/list.js";
import { RunPage } from "./run.js";
import { SavedWorkflows } from "./saved.js";
import { WorkflowViews } from "./views.js";

const columns = (): Column<Task>[] => [
  { name: t("Workflow"), cell: workflowOf },
  { name: t("Run"), cell: ({ id }) => <code>{shortId(id)}</code> },
  { name: t("State"), cell: ({ state }) => <Badge state={state} /> },
  { name: t("Caller"), minor: true, cell: ({ source_agent }) => source_agent },
  { name: t("Tenant"), minor: true, cell: ({ tenant }) => tenant },
  {
    name: t("Duration"),
    numeric: true,
    cell: (run) => duration(hasEnded(run.state) ? elapsed(run.created_at, run.updated_at) : null),
  },
  { name: t("Started"), numeric: true, cell: ({ created_at }) => moment(created_at) },
];

function Runs() {
  const { state, workflow, before } = useRoute().params;
  const filters = { state, workflow: workflow?.trim(), before };
  const query = useLive<{ runs: Task[]; next?: string }>("runs", { ...filters, limit: PAGE_SIZE }, { isList: true });
  const nothing = Object.values(filters).some(Boolean) ? (
    <NoMatch icon="workflows" page={linkTo("workflows")} />
  ) : (
    <Empty icon="workflows" title={t("No runs yet")} command="agent-reach run flow.yaml">
      {t("A workflow turns one request into several steps on several agents.")}
    </Empty>
  );
  return (
    <Page
      title={t("Workflows")}
      tools={
        <>
          <TextFilter param="workflow" name={t("Workflow")} />
          <SelectFilter param="state" name={t("State")} options={stateOptions(t("Any state"))} />
        </>
      }
    >
      <WorkflowViews />
      <Loaded query={query}>
        {({ runs, next }) => (
          <Card flush>
            {runs.length === 0 ? (
              nothing
            ) : (
              <Table
                rows={runs}
                columns={columns()}
                keyOf={({ id }) => id}
                linkOf={({ id }) => linkTo("workflows", { id })}
              />
            )}
            <CursorPager next={next} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}

export function WorkflowsPage() {
  const { id, view } = useRoute().params;
  if (id) return <RunPage key={id} id={id} />;
  return view === "saved" ? <SavedWorkflows /> : <Runs />;
}
