import { type CapabilityEntry, useCapabilities } from "../api/capabilities.js";
import { useOverview } from "../api/queries.js";
import { serviceOf } from "../api/types.js";
import { linkTo, linkWith, useRoute } from "../state/route.js";
import { count } from "../text/format.js";
import { t } from "../text/translate.js";
import { Badge } from "../ui/badge.js";
import { matches, TextFilter } from "../ui/filters.js";
import { Card, Facts, Page, Panel, Section } from "../ui/layout.js";
import { Tags } from "../ui/links.js";
import { Empty, Loaded, NoMatch } from "../ui/states.js";
import { PagedTable } from "../ui/table.js";
import { trafficColumns } from "../ui/traffic-columns.js";
import { NoAgents } from "./agents/no-agents.js";
import { Schemas, Terms } from "./agents/offer.js";

function Details({ entry }: { entry: CapabilityEntry }) {
  const { name, description, aliases, offers } = entry;
  const pools = [...Map.groupBy(offers, ({ agent, offer }) => `${agent.pool} ${offer.constraints}`)];
  return (
    <>
      {description && <p>{description}</p>}
      <div className="row">
        <a className="button primary" href={linkTo("playground", { capability: name })}>
          {t("Try it")}
        </a>
        <a className="button" href={linkTo("traces", { capability: name })}>
          {t("Routing history")}
        </a>
      </div>
      {aliases.length > 0 && <Facts pairs={[[t("Aliases"), aliases.join(", ")]]} />}
      <Section title={t("Offered by")}>
        {pools.length === 0 && <p className="muted">{t("No agents are online")}</p>}
        {pools.map(
          ([key, [first, ...others]]) =>
            first && (
              <div key={key} className="item">
                <span>
                  <a href={linkTo("agents", { q: `${serviceOf(first.agent.agent_id)}:` })}>
                    {serviceOf(first.agent.agent_id)}
                  </a>{" "}
                  <span className="muted">{`${first.agent.version} × ${others.length + 1}`}</span>
                </span>
                <Terms offer={first.offer} />
              </div>
            ),
        )}
      </Section>
      <Schemas {...entry} open />
    </>
  );
}

export function CapabilitiesPage() {
  const { q, name } = useRoute().params;
  const { query, capabilities } = useCapabilities();
  const traffic = new Map(useOverview().data?.capabilities.map((each) => [each.capability, each]));
  const rows = capabilities.filter((entry) => matches(q, entry.name, entry.description, ...entry.aliases));
  const selected = capabilities.find((entry) => name && [entry.name, ...entry.aliases].includes(name));
  const agentsOf = ({ offers }: CapabilityEntry) => new Set(offers.map(({ agent }) => agent)).size;
  return (
    <Page
      title={t("Capabilities")}
      note={t("What the mesh can do. Callers name one of these, never an address.")}
      tools={<TextFilter param="q" name={t("Search")} />}
      panel={
        name &&
        query.data && (
          <Panel key={name} title={name} param="name">
            {selected ? (
              <Details entry={selected} />
            ) : (
              <Empty icon="capabilities" title={t("No agent offers this capability")} />
            )}
          </Panel>
        )
      }
    >
      <Loaded query={query}>
        {() => (
          <Card flush>
            {capabilities.length === 0 && <NoAgents />}
            {capabilities.length > 0 && rows.length === 0 && (
              <NoMatch icon="capabilities" page={linkTo("capabilities")} />
            )}
            {rows.length > 0 && (
              <PagedTable
                rows={rows}
                keyOf={(entry) => entry.name}
                linkOf={(entry) => linkWith({ name: entry.name })}
                selected={selected?.name}
                columns={[
                  { name: t("Capability"), cell: (entry) => entry.name },
                  {
                    name: t("Description"),
                    minor: true,
                    cell: (entry) => <span className="muted">{entry.description}</span>,
                  },
                  {
                    name: t("Services"),
                    cell: ({ offers }) => (
                      <Tags shown={2} names={[...new Set(offers.map(({ agent }) => serviceOf(agent.agent_id)))]} />
                    ),
                  },
                  {
                    name: t("Agents"),
                    numeric: true,
                    cell: (entry) => (agentsOf(entry) > 0 ? count(agentsOf(entry)) : <Badge state="offline" />),
                  },
                  ...trafficColumns((entry: CapabilityEntry) => traffic.get(entry.name), true),
                ]}
              />
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
