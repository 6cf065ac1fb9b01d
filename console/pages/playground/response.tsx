import { hasEnded } from "../../api/types.js";
import { linkTo } from "../../state/route.js";
import { t } from "../../text/translate.js";
import { Badge } from "../../ui/badge.js";
import { Card, Section } from "../../ui/layout.js";
import { Payload } from "../../ui/payload.js";
import { Empty, ProblemBox } from "../../ui/states.js";
import { TaskControls } from "../tasks/controls.js";
import { Questions } from "../tasks/questions.js";
import type { Exchange } from "./exchange.js";

/** Strings run on, as a model's tokens should. Any other chunk gets a line. */
const textOf = (chunks: unknown[]): string =>
  chunks.map((chunk) => (typeof chunk === "string" ? chunk : `${JSON.stringify(chunk)}\n`)).join("");

export function Response({ exchange, onCancel }: { exchange: Exchange | undefined; onCancel: () => void }) {
  if (!exchange?.state && !exchange?.error) {
    return (
      <Card>
        <Empty icon="playground" title={t("Nothing sent yet")}>
          {t("The answer streams in here, and below it you see why that agent was chosen.")}
        </Empty>
      </Card>
    );
  }
  const { state, task, chunks, outcome, error, traceId, id } = exchange;
  const tools = (
    <>
      {state && <Badge state={state} />}
      {state === "running" && (
        <button type="button" className="danger" onClick={onCancel}>
          {t("Cancel call")}
        </button>
      )}
      {task && !hasEnded(task.state) && <TaskControls task={task} />}
      {task && (
        <a className="button" href={linkTo("tasks", { id })}>
          {t("Open task")}
        </a>
      )}
      {traceId && (
        <a className="button" href={linkTo("traces", { id: traceId, hop: id })}>
          {t("Open trace")}
        </a>
      )}
    </>
  );
  return (
    <Card title={t("Response")} tools={tools}>
      <div className="stack" aria-live="polite">
        {error && <ProblemBox problem={error} />}
        {task && <Questions task={task} />}
        {chunks.length > 0 && (
          <Section title={t("Stream")}>
            <Payload text={textOf(chunks)} />
          </Section>
        )}
        {outcome && (
          <Section title={t("Result")}>
            <Payload value={outcome.result} />
          </Section>
        )}
      </div>
    </Card>
  );
}
