import { path } from "../../api/client.js";
import { slowly, useLive } from "../../api/queries.js";
import { workflowOf } from "../../api/runs.js";
import { hasEnded, type Task } from "../../api/types.js";
import { linkTo } from "../../state/route.js";
import { moment, usage } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Badge } from "../../ui/badge.js";
import { Facts, Section } from "../../ui/layout.js";
import { AgentLink, Id, TraceId } from "../../ui/links.js";
import { Payload } from "../../ui/payload.js";
import { Loaded, ProblemBox } from "../../ui/states.js";
import { TaskControls } from "./controls.js";
import { TaskInput } from "./input.js";
import { Questions } from "./questions.js";

export function TaskDetails({ id }: { id: string }) {
  const query = useLive<Task>(
    path`tasks/${id}`,
    {},
    { every: (task) => (task && hasEnded(task.state) ? slowly() : 500) },
  );
  return (
    <Loaded query={query}>
      {(task) => (
        <>
          <div className="row">
            <span className="grow">
              <Badge state={task.state} />
            </span>
            <TaskControls task={task} />
            {workflowOf(task) && (
              <a className="button" href={linkTo("workflows", { id })}>
                {t("Open run")}
              </a>
            )}
            <a className="button" href={linkTo("traces", { id: task.trace_id, hop: task.id })}>
              {t("Open trace")}
            </a>
          </div>
          {task.error && <ProblemBox problem={task.error} />}
          {task.questions && (
            <Section title={t("Questions")}>
              <Questions task={task} />
            </Section>
          )}
          <Facts
            pairs={[
              [t("Capability"), task.capability],
              [t("Agent"), task.agent && <AgentLink id={task.agent} />],
              [t("Caller"), <AgentLink key="caller" id={task.source_agent} />],
              [t("Tenant"), task.tenant],
              [t("Priority"), task.priority],
              [t("Attempts"), task.attempt],
              [t("Cost"), task.usage && usage(task.usage)],
              [t("Created"), moment(task.created_at)],
              [t("Updated"), moment(task.updated_at)],
              [t("Id"), <Id key="id" id={task.id} />],
              [t("Trace"), <TraceId key="trace" id={task.trace_id} />],
              [
                t("Parent"),
                task.parent_id && (
                  <Id id={task.parent_id} href={linkTo("traces", { id: task.trace_id, hop: task.parent_id })} />
                ),
              ],
              [t("Idempotency key"), task.idempotency_key !== task.id && <Id id={task.idempotency_key} />],
            ]}
          />
          {"result" in task && (
            <Section title={t("Result")}>
              <Payload value={task.result} />
            </Section>
          )}
          <TaskInput id={id} />
        </>
      )}
    </Loaded>
  );
}
