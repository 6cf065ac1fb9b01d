import { path, post } from "../../api/client.js";
import { elapsed, isOver } from "../../api/runs.js";
import type { Run, Step } from "../../api/types.js";
import { linkTo } from "../../state/route.js";
import { duration, moment } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Action } from "../../ui/action.js";
import { Badge } from "../../ui/badge.js";
import { Facts, Section } from "../../ui/layout.js";
import { AgentLink } from "../../ui/links.js";
import { Payload } from "../../ui/payload.js";
import { ProblemBox } from "../../ui/states.js";
import { TaskInput } from "../tasks/input.js";

export function RetryRun({ run, children }: { run: Run; children: string }) {
  if (!isOver(run) || run.state === "completed") return null;
  return (
    <Action
      look="primary"
      run={() => post(path`runs/${run.id}/retry`)}
      done={t("The run goes on")}
      confirm={t("Failed, cancelled and compensated steps run again. Finished steps are kept.")}
    >
      {children}
    </Action>
  );
}

export function StepDetails({ run, step }: { run: Run; step: Step }) {
  const { task_id, items } = step;
  return (
    <>
      <div className="row">
        <span className="grow">
          <Badge state={step.state} />
        </span>
        {step.state === "failed" && <RetryRun run={run}>{t("Retry step")}</RetryRun>}
        {task_id && (
          <a className="button" href={linkTo(step.workflow ? "workflows" : "tasks", { id: task_id })}>
            {step.workflow ? t("Open run") : t("Open task")}
          </a>
        )}
        {items && (
          <a className="button" href={linkTo("tasks", { parent_id: run.id })}>
            {t("Tasks of this run")}
          </a>
        )}
      </div>
      {step.error && <ProblemBox problem={step.error} />}
      <Facts
        pairs={[
          [t("Capability"), step.capability],
          [t("Workflow"), step.workflow],
          [t("Agent"), step.agent && <AgentLink id={step.agent} />],
          [t("Needs"), step.needs.join(", ")],
          [t("Items"), items && t("{completed} of {total} done, {running} running, {failed} failed", items)],
          [t("Used its fallback"), step.used_fallback && t("Yes")],
          [t("Started"), step.started_at && moment(step.started_at)],
          [t("Duration"), step.ended_at && step.started_at && duration(elapsed(step.started_at, step.ended_at))],
        ]}
      />
      {"result" in step && (
        <Section title={t("Result")}>
          <Payload value={step.result} />
        </Section>
      )}
      {task_id && <TaskInput id={task_id} />}
    </>
  );
}
