import { useState } from "react";
import { path, post } from "../../api/client.js";
import { useLive } from "../../api/queries.js";
import type { Run, Step } from "../../api/types.js";
import { t } from "../../text/translate.js";
import { Action } from "../../ui/action.js";
import { Prompt } from "../tasks/prompt.js";

const MAX_SHOWN = 20;

const needsPerson = ({ state }: Step): boolean => state === "awaiting_approval" || state === "paused";

function Approval({ runId, step }: { runId: string; step: string }) {
  const [reason, setReason] = useState("");
  const decide = (approved: boolean) =>
    post(path`tasks/${runId}/answer`, {
      query: { question: step },
      body: JSON.stringify({ approved, reason: reason || undefined }),
    });
  return (
    <div className="row">
      <input
        className="grow"
        aria-label={t("Reason (optional)")}
        placeholder={t("Reason (optional)")}
        value={reason}
        onChange={({ target }) => setReason(target.value)}
      />
      <Action look="primary" run={() => decide(true)} done={t("Approved")}>
        {t("Approve")}
      </Action>
      <Action
        look="danger"
        run={() => decide(false)}
        done={t("Rejected")}
        confirm={t("Reject {step}? The run fails, and its finished steps are compensated.", { step })}
      >
        {t("Reject")}
      </Action>
    </div>
  );
}

function Wait({ runId, step: { name: step, state, question } }: { runId: string; step: Step }) {
  if (state === "paused") {
    return (
      <div className="callout warn">
        <strong className="grow">{t("Paused before {step}", { step })}</strong>
        <Action
          look="primary"
          run={() => post(path`runs/${runId}/resume`, { query: { step } })}
          done={t("The run goes on")}
        >
          {t("Resume")}
        </Action>
      </div>
    );
  }
  return (
    <div className="callout warn stack">
      <strong>{t("{step} needs approval", { step })}</strong>
      {question !== undefined && question !== true && <Prompt value={question} />}
      <Approval runId={runId} step={step} />
    </div>
  );
}

/** The steps that wait for a person, with the buttons that end each wait. */
export const Waits = ({ run }: { run: Run }) =>
  run.steps
    .filter(needsPerson)
    .slice(0, MAX_SHOWN)
    .map((step) => <Wait key={step.name} runId={run.id} step={step} />);

export function RunWaits({ id }: { id: string }) {
  const run = useLive<Run>(path`runs/${id}`, { results: "false" }).data;
  return run && <Waits run={run} />;
}
