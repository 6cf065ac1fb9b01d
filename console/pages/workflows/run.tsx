import { path, post } from "../../api/client.js";
import { useLive } from "../../api/queries.js";
import { elapsed, isOver } from "../../api/runs.js";
import { hasEnded, type Run, type Step } from "../../api/types.js";
import { linkTo, linkWith, useRoute } from "../../state/route.js";
import { count, duration, moment, NONE, usage } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Action } from "../../ui/action.js";
import { Badge, nameOf, toneOf } from "../../ui/badge.js";
import { type Arrow, type Box, Graph } from "../../ui/graph.js";
import { Card, Page, Panel } from "../../ui/layout.js";
import { Id } from "../../ui/links.js";
import { Payload } from "../../ui/payload.js";
import { Loaded, ProblemBox } from "../../ui/states.js";
import { Summary } from "../../ui/summary.js";
import { type Column, PagedTable } from "../../ui/table.js";
import { RetryRun, StepDetails } from "./step.js";
import { Waits } from "./waiting.js";

/** Beyond these a picture can be neither read nor laid out quickly, and the table serves alone. */
const MAX_DRAWN = { steps: 100, edges: 300 };

function Dag({ run: { steps, edges }, selected }: { run: Run; selected: string | undefined }) {
  if (steps.length > MAX_DRAWN.steps || edges.length > MAX_DRAWN.edges) return null;
  const states = new Map(steps.map(({ name, state }) => [name, state]));
  const boxes = steps.map(({ name, state, items, capability, workflow }): Box => {
    const detail = items ? `${items.completed}/${items.total}` : (capability ?? workflow);
    const note = detail ? `${nameOf(state)} · ${detail}` : nameOf(state);
    return {
      id: name,
      title: name,
      note,
      tone: toneOf(state),
      href: linkWith({ step: name }),
      selected: name === selected,
    };
  });
  const arrows = edges.map(
    ({ from, to }): Arrow => ({
      from,
      to,
      tone: toneOf(states.get(from) ?? ""),
      flowing: states.get(to) === "running",
    }),
  );
  return (
    <Card flush>
      <Graph name={t("Steps")} boxes={boxes} arrows={arrows} />
    </Card>
  );
}

const columns = (): Column<Step>[] => [
  { name: t("Step"), cell: ({ name }) => name },
  { name: t("State"), cell: ({ state }) => <Badge state={state} /> },
  { name: t("Capability"), cell: ({ capability, workflow }) => capability ?? workflow ?? NONE },
  { name: t("Agent"), minor: true, cell: ({ agent }) => agent ?? NONE },
  { name: t("Duration"), numeric: true, cell: ({ started_at, ended_at }) => duration(elapsed(started_at, ended_at)) },
];

function Progress({ run, selected }: { run: Run; selected: string | undefined }) {
  const done = run.steps.filter(({ state }) => state === "completed" || state === "skipped").length;
  return (
    <>
      <Summary
        pairs={[
          [
            t("State"),
            <Badge
              key="state"
              state={run.phase === "stopping" || run.phase === "compensating" ? run.phase : run.state}
            />,
          ],
          [t("Steps"), `${count(done)} / ${count(run.steps.length)}`],
          [t("Version"), run.version],
          [t("Started"), moment(run.created_at)],
          [t("Duration"), hasEnded(run.state) && duration(elapsed(run.created_at, run.updated_at))],
          [t("Tenant"), run.tenant],
          [t("Cost"), run.usage && usage(run.usage)],
        ]}
      />
      {run.error && <ProblemBox problem={run.error} />}
      <Waits run={run} />
      <Dag run={run} selected={selected} />
      <Card flush>
        <PagedTable
          rows={run.steps}
          columns={columns()}
          keyOf={({ name }) => name}
          linkOf={({ name }) => linkWith({ step: name })}
          selected={selected}
        />
      </Card>
      <div className="columns">
        <Card title={t("Input")}>
          <Payload value={run.input} />
        </Card>
        {"result" in run && (
          <Card title={t("Result")}>
            <Payload value={run.result} />
          </Card>
        )}
      </div>
    </>
  );
}

function Controls({ run }: { run: Run }) {
  return (
    <>
      <RetryRun run={run}>{t("Retry")}</RetryRun>
      {!hasEnded(run.state) && (
        <Action
          look="danger"
          run={() => post(path`runs/${run.id}/cancel`)}
          done={t("Cancelled")}
          confirm={t("Cancel this run? Its finished steps are compensated.")}
        >
          {t("Cancel run")}
        </Action>
      )}
      <a className="button" href={linkTo("traces", { id: run.trace_id })}>
        {t("Open trace")}
      </a>
    </>
  );
}

export function RunPage({ id }: { id: string }) {
  const query = useLive<Run>(
    path`runs/${id}`,
    {},
    { every: (run) => (run && isOver(run) ? 2000 : 500 + (run?.steps.length ?? 0)) },
  );
  const selected = useRoute().params.step;
  const run = query.data;
  const step = run?.steps.find(({ name }) => name === selected);
  return (
    <Page
      title={
        <>
          <a href={linkTo("workflows")}>{t("Workflows")}</a> / {run?.workflow ?? t("Run")}
        </>
      }
      note={<Id id={id} />}
      tools={run && <Controls run={run} />}
      panel={
        run &&
        step && (
          <Panel key={step.name} title={step.name} param="step">
            <StepDetails run={run} step={step} />
          </Panel>
        )
      }
    >
      <Loaded query={query}>{(loaded) => <Progress run={loaded} selected={selected} />}</Loaded>
    </Page>
  );
}
