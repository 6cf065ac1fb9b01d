import type { Overview } from "../../../protocol/reports.js";
import { linkTo } from "../../state/route.js";
import { count, rate } from "../../text/format.js";
import { t } from "../../text/translate.js";
import type { Tone } from "../../ui/badge.js";
import { type Arrow, type Box, Graph } from "../../ui/graph.js";
import { Card } from "../../ui/layout.js";
import { isFailing } from "../../ui/traffic-columns.js";
import { NoAgents } from "../agents/no-agents.js";
import { groupByService, type Service } from "./services.js";

const MAX_LABELS = 20;

function toneOf({ instances, unwell }: Service): Tone {
  if (instances === 0) return "quiet";
  return unwell === 0 ? "good" : unwell < instances ? "warn" : "bad";
}

function boxOf(service: Service): Box {
  const { name, instances, unwell } = service;
  const box = { id: name, title: name, tone: toneOf(service) };
  if (instances === 0) return { ...box, note: service.sent > 0 ? t("Caller") : t("Offline") };
  const members =
    unwell > 0
      ? t("{n} of {total} healthy", { n: instances - unwell, total: instances })
      : instances === 1
        ? t("1 agent")
        : t("{n} agents", { n: count(instances) });
  return {
    ...box,
    href: linkTo("agents", { q: `${name}:` }),
    note: `${members} · ${service.rate ? rate(service.rate) : t("idle")}`,
  };
}

export function MeshGraph({ overview }: { overview: Overview }) {
  const { services, links, total } = groupByService(overview);
  const busiest = links[0]?.rate || 1;
  const arrows = links.map(
    (link, rank): Arrow => ({
      ...link,
      label: link.rate > 0 && rank < MAX_LABELS ? rate(link.rate) : undefined,
      tone: isFailing(link) ? "bad" : "busy",
      flowing: link.rate > 0,
      width: 1.25 + 2 * Math.sqrt(link.rate / busiest),
    }),
  );
  const note =
    total > services.length
      ? t("{n} of {total} services: the unhealthy and the busiest", { n: services.length, total })
      : t("Traffic between services in the last 30 s");
  return (
    <Card title={t("Mesh")} tools={<small className="muted">{note}</small>} flush>
      {overview.agents.length === 0 ? (
        <NoAgents />
      ) : (
        <Graph name={t("Mesh")} boxes={services.map(boxOf)} arrows={arrows} arrowLength={150} />
      )}
    </Card>
  );
}
