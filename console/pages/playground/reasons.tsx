import type { Candidate, Explanation } from "../../api/types.js";
import { count, duration, NONE, percent } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Card, Meter } from "../../ui/layout.js";
import { AgentLink } from "../../ui/links.js";
import { type Column, Table } from "../../ui/table.js";

const SHOWN = 20;

type Factor = keyof NonNullable<Candidate["factors"]>;

function factorColumn(name: string, factor: Factor, format: (value: number) => string): Column<Candidate> {
  const cell = ({ factors }: Candidate) => {
    if (!factors) return NONE;
    const { value, score, weight } = factors[factor];
    return (
      <span title={t("Scores {score}, with weight {weight}", { score, weight })}>
        {value === null ? NONE : format(value)}
      </span>
    );
  };
  return { name, numeric: true, cell };
}

function Verdict({ candidate: { ruled_out, score = 0 } }: { candidate: Candidate }) {
  return ruled_out ? (
    <span className="muted prose">{t("Ruled out: {reason}", { reason: ruled_out })}</span>
  ) : (
    <Meter share={score} label={score.toFixed(2)} />
  );
}

interface ReasonsProps {
  explanation: Explanation;
  /** What really happened. Without it, the explanation's own draw is shown. */
  sent?: { agent: string | undefined; reason: string | undefined };
}

export function Reasons({ explanation: { candidates, chosen, reason, profile }, sent }: ReasonsProps) {
  const agent = sent ? sent.agent : (chosen ?? undefined);
  const why = sent?.agent ? sent.reason : sent && chosen ? undefined : reason;
  const rows = candidates
    .toSorted((a, b) => Number(b.agent_id === agent) - Number(a.agent_id === agent))
    .slice(0, SHOWN);
  return (
    <Card title={t("Why this agent")} tools={<span className="tag">{profile}</span>} flush>
      {(agent || why) && (
        <p className="lead">
          {agent && <strong>{sent ? t("Went to {agent}", { agent }) : t("Would go to {agent}", { agent })}</strong>}{" "}
          <span className="muted">{why}</span>
        </p>
      )}
      {rows.length > 0 && (
        <Table
          rows={rows}
          keyOf={({ agent_id }) => agent_id}
          selected={agent}
          columns={[
            { name: t("Candidate"), cell: ({ agent_id }) => <AgentLink id={agent_id} /> },
            {
              name: t("Version"),
              cell: ({ version, version_share }) =>
                version_share === undefined ? version : `${version} · ${percent(version_share)}`,
            },
            factorColumn(t("Match"), "match", percent),
            factorColumn(t("Load"), "load", count),
            factorColumn(t("Success"), "success", percent),
            factorColumn(t("Latency"), "latency", duration),
            { name: t("Score"), cell: (candidate) => <Verdict candidate={candidate} /> },
          ]}
        />
      )}
      {candidates.length > rows.length && (
        <p className="lead muted">
          {t("{n} more candidates are not shown.", { n: count(candidates.length - rows.length) })}
        </p>
      )}
    </Card>
  );
}
