import type { AgentLoad } from "../../../protocol/reports.js";
import { useAgents, useOverview } from "../../api/queries.js";
import type { Agent } from "../../api/types.js";
import { linkTo, linkWith, useRoute } from "../../state/route.js";
import { count, NONE } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Badge, nameOf } from "../../ui/badge.js";
import { matches, type Options, SelectFilter, TextFilter } from "../../ui/filters.js";
import { Card, Meter, Page, Panel } from "../../ui/layout.js";
import { Tags } from "../../ui/links.js";
import { Empty, Loaded, NoMatch } from "../../ui/states.js";
import { type Column, PagedTable } from "../../ui/table.js";
import { trafficColumns } from "../../ui/traffic-columns.js";
import { AgentDetails } from "./details.js";
import { NoAgents } from "./no-agents.js";

const STATES = ["healthy", "degraded", "ejected", "down", "draining", "drained", "offline"];

export interface AgentRow {
  agent: Agent;
  load: AgentLoad | undefined;
  state: string;
}

const tagsOf = ({ capabilities }: Agent) => [...new Set(capabilities.map(({ name }) => name))];

const columns = (): Column<AgentRow>[] => [
  { name: t("Agent"), cell: ({ agent }) => agent.agent_id },
  { name: t("State"), cell: ({ state }) => <Badge state={state} /> },
  {
    name: t("Version"),
    cell: ({ agent }) => (agent.tier === "backup" ? `${agent.version} · ${t("backup")}` : agent.version),
  },
  { name: t("Capabilities"), minor: true, cell: ({ agent }) => <Tags names={tagsOf(agent)} shown={2} /> },
  {
    name: t("Load"),
    cell: ({ load }) =>
      load ? <Meter share={load.busy / load.capacity} label={`${load.busy}/${load.capacity}`} /> : NONE,
  },
  { name: t("Weight"), numeric: true, minor: true, cell: ({ agent }) => count(agent.weight) },
  ...trafficColumns(({ load }: AgentRow) => load, true),
];

export function AgentsPage() {
  const { q, state, id } = useRoute().params;
  const query = useAgents();
  const loads = new Map(useOverview().data?.agents.map((load) => [load.agent_id, load]));
  const all = (query.data?.agents ?? []).map((agent): AgentRow => {
    const load = loads.get(agent.agent_id);
    if (agent.status === "active") return { agent, load, state: load?.health ?? "healthy" };
    return { agent, load, state: agent.drained && agent.status === "draining" ? "drained" : agent.status };
  });
  const rows = all.filter(
    (row) => (!state || row.state === state) && matches(q, row.agent.agent_id, ...tagsOf(row.agent)),
  );
  const selected = all.find(({ agent }) => agent.agent_id === id);
  const states: Options = [["", t("Any state")], ...STATES.map((each): Options[number] => [each, nameOf(each)])];
  return (
    <Page
      title={t("Agents")}
      note={query.data && t("{n} online", { n: count(all.filter((row) => row.state !== "offline").length) })}
      tools={
        <>
          <TextFilter param="q" name={t("Agent or capability")} />
          <SelectFilter param="state" name={t("State")} options={states} />
        </>
      }
      panel={
        id &&
        query.data && (
          <Panel key={id} title={id} param="id">
            {selected ? (
              <AgentDetails {...selected} />
            ) : (
              <Empty icon="agents" title={t("This agent is not in the mesh")} />
            )}
          </Panel>
        )
      }
    >
      <Loaded query={query}>
        {() => (
          <Card flush>
            {all.length === 0 && <NoAgents />}
            {all.length > 0 && rows.length === 0 && <NoMatch icon="agents" page={linkTo("agents")} />}
            {rows.length > 0 && (
              <PagedTable
                rows={rows}
                columns={columns()}
                keyOf={({ agent }) => agent.agent_id}
                linkOf={({ agent }) => linkWith({ id: agent.agent_id })}
                selected={id}
              />
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
