import type { Hop, HopAttempt } from "../../../protocol/reports.js";
import { linkTo } from "../../state/route.js";
import { duration, usage } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Badge, nameOf, toneOf } from "../../ui/badge.js";
import { Facts, Section } from "../../ui/layout.js";
import { AgentLink, Id } from "../../ui/links.js";
import { ProblemBox } from "../../ui/states.js";

function Attempt({ attempt, hop }: { attempt: HopAttempt; hop: Hop }) {
  const { timeout, error } = attempt;
  return (
    <div className="item">
      <div className="row">
        <strong className="grow">{t("Attempt {n}", { n: attempt.attempt })}</strong>
        <Badge state={attempt.outcome} />
      </div>
      <Facts
        pairs={[
          [t("Agent"), <AgentLink key="agent" id={attempt.agent} />],
          [t("Chosen because"), attempt.reason],
          [t("Reached the agent"), attempt.reached ? t("Yes") : t("No")],
          [t("Queue time"), duration(attempt.queue_ms)],
          [t("Run time"), duration(attempt.run_ms)],
          [t("Timeout"), timeout && `${duration(timeout.ms)} (${t(timeout.layer)})`],
          [t("Cost"), attempt.usage && usage(attempt.usage)],
          [t("Error"), error && (error.detail === hop.error?.detail ? error.code : `${error.code}: ${error.detail}`)],
        ]}
      />
    </div>
  );
}

export function HopDetails({ hop }: { hop: Hop }) {
  const attempts = hop.attempts.map((attempt, key) => ({ attempt, key }));
  const events = hop.events.map((event, key) => ({ ...event, key }));
  return (
    <>
      <div className="row">
        <span className="grow">
          <Badge state={hop.state} />
        </span>
        {hop.kind !== "call" && (
          <a className="button" href={linkTo(hop.kind === "run" ? "workflows" : "tasks", { id: hop.id })}>
            {hop.kind === "run" ? t("Open run") : t("Open task")}
          </a>
        )}
      </div>
      {hop.error && <ProblemBox problem={hop.error} />}
      <Facts
        pairs={[
          [t("Kind"), t(hop.kind)],
          [t("Caller"), <AgentLink key="caller" id={hop.caller} />],
          [t("Tenant"), hop.tenant],
          [t("Priority"), hop.priority],
          [t("Reached the agent"), hop.kind !== "run" && (hop.reached ? t("Yes") : t("No"))],
          [t("Total cost"), usage(hop.total_usage)],
          [t("Id"), <Id key="id" id={hop.id} />],
        ]}
      />
      {attempts.length > 0 && (
        <Section title={t("Attempts")}>
          {attempts.map(({ attempt, key }) => (
            <Attempt key={key} attempt={attempt} hop={hop} />
          ))}
        </Section>
      )}
      <Section title={t("Timeline")}>
        <ol className="timeline">
          {events.map(({ key, state, at, at_ms, note }) => (
            <li key={key} className={toneOf(state)}>
              <time className="muted numeric" dateTime={at} title={at}>
                +{duration(at_ms)}
              </time>
              <span>
                {nameOf(state)} {note && <small className="muted">{note}</small>}
              </span>
            </li>
          ))}
        </ol>
      </Section>
    </>
  );
}
