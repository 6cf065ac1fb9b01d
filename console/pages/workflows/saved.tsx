import { useState } from "react";
import { path, post } from "../../api/client.js";
import { slowly, useLive } from "../../api/queries.js";
import type { SavedWorkflow } from "../../api/runs.js";
import type { Receipt } from "../../api/types.js";
import { go, linkTo, linkWith, useRoute } from "../../state/route.js";
import { moment } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { useChange } from "../../ui/action.js";
import { JsonField } from "../../ui/json-field.js";
import { Card, Page, Panel, Section } from "../../ui/layout.js";
import { Payload } from "../../ui/payload.js";
import { Empty, Loaded } from "../../ui/states.js";
import { type Column, PagedTable } from "../../ui/table.js";
import { WorkflowViews } from "./views.js";

const columns = (): Column<SavedWorkflow>[] => [
  { name: t("Workflow"), cell: ({ name }) => name },
  { name: t("Description"), minor: true, cell: ({ description }) => <span className="muted">{description}</span> },
  { name: t("Version"), numeric: true, cell: ({ version }) => version },
  { name: t("Steps"), numeric: true, cell: ({ steps }) => steps },
  { name: t("Saved"), numeric: true, cell: ({ saved_at }) => moment(saved_at) },
];

function Details({ name }: { name: string }) {
  const query = useLive<{ definition: { steps: object } }>(path`workflows/${name}`, {}, { every: slowly });
  const [input, setInput] = useState("{}");
  const [pause, setPause] = useState("");
  const start = useChange(async () => {
    const body = `{"workflow":${JSON.stringify(name)},"break_before":${JSON.stringify(pause ? [pause] : [])},"input":${input}}`;
    go(linkTo("workflows", { id: (await post<Receipt>("runs", { body })).id }));
  });
  return (
    <Loaded query={query}>
      {({ definition }) => (
        <>
          <form
            className="stack"
            onSubmit={(event) => {
              event.preventDefault();
              start.mutate();
            }}
          >
            <JsonField name={t("Input")} rows={4} text={input} onChange={setInput} />
            <div className="row">
              <button type="submit" className="primary" disabled={start.isPending}>
                {t("Start a run")}
              </button>
              <select aria-label={t("Breakpoint")} value={pause} onChange={({ target }) => setPause(target.value)}>
                <option value="">{t("No breakpoint")}</option>
                {Object.keys(definition.steps).map((step) => (
                  <option key={step} value={step}>
                    {t("Pause before {step}", { step })}
                  </option>
                ))}
              </select>
            </div>
          </form>
          <Section title={t("Definition")}>
            <Payload value={definition} />
          </Section>
        </>
      )}
    </Loaded>
  );
}

export function SavedWorkflows() {
  const { name } = useRoute().params;
  const query = useLive<{ workflows: SavedWorkflow[] }>("workflows");
  return (
    <Page
      title={t("Workflows")}
      panel={
        name && (
          <Panel key={name} title={name} param="name">
            <Details name={name} />
          </Panel>
        )
      }
    >
      <WorkflowViews />
      <Loaded query={query}>
        {({ workflows }) => (
          <Card flush>
            {workflows.length > 0 ? (
              <PagedTable
                rows={workflows}
                columns={columns()}
                keyOf={(row) => row.name}
                linkOf={(row) => linkWith({ name: row.name })}
                selected={name}
              />
            ) : (
              <Empty icon="workflows" title={t("No saved workflows")} command="agent-reach workflow save flow.yaml">
                {t("A saved workflow can be started by name, from here too.")}
              </Empty>
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
