import { path, post } from "../../api/client.js";
import { type Agent, serviceOf } from "../../api/types.js";
import { notify } from "../../state/notices.js";
import { linkTo } from "../../state/route.js";
import { count, duration, errorShare, moment, rate } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Action } from "../../ui/action.js";
import { Badge } from "../../ui/badge.js";
import { Facts, Meter, Section } from "../../ui/layout.js";
import type { AgentRow } from "./list.js";
import { Schemas, Terms } from "./offer.js";
import { Weights } from "./weights.js";

function Controls({ agent: { agent_id: id, status, drained } }: { agent: Agent }) {
  const ping = async () => {
    const { ms } = await post<{ ms: number }>(path`agents/${id}/ping`);
    notify("good", t("Answered in {time}", { time: duration(ms) }));
  };
  return (
    <div className="row">
      {drained && (
        <Action look="primary" run={() => post(path`agents/${id}/resume`)} done={t("The agent takes work again")}>
          {t("Resume")}
        </Action>
      )}
      {status === "active" && (
        <Action
          look="danger"
          run={() => post(path`agents/${id}/drain`)}
          done={t("The agent takes no new work")}
          confirm={t("Drain {agent}? It finishes the work in hand and takes no more until you resume it.", {
            agent: id,
          })}
        >
          {t("Drain")}
        </Action>
      )}
      {status !== "offline" && <Action run={ping}>{t("Ping")}</Action>}
      <a className="button" href={linkTo("traces", { agent: id })}>
        {t("Routing history")}
      </a>
    </div>
  );
}

export function AgentDetails({ agent, load, state }: AgentRow) {
  const service = serviceOf(agent.agent_id);
  return (
    <>
      {agent.description && <p>{agent.description}</p>}
      <Controls agent={agent} />
      <Facts
        pairs={[
          [t("State"), <Badge key="state" state={state} />],
          [t("Version"), `${agent.version} · ${t(agent.tier)}`],
          [t("Load"), load && <Meter share={load.busy / load.capacity} label={`${load.busy}/${load.capacity}`} />],
          [
            t("Waiting"),
            load && t("{calls} calls, {tasks} tasks", { calls: count(load.waiting), tasks: count(load.backlog) }),
          ],
          [t("Rate"), load && rate(load.rate)],
          [t("Errors"), load && errorShare(load)],
          [
            t("Latency"),
            load?.rate
              ? `p50 ${duration(load.p50_ms)} · p95 ${duration(load.p95_ms)} · p99 ${duration(load.p99_ms)}`
              : undefined,
          ],
          [t("Started"), moment(agent.started_at)],
          [t("Last seen"), agent.last_seen && moment(agent.last_seen)],
        ]}
      />
      <Section title={t("Weights of {service}", { service })}>
        <Weights service={service} />
      </Section>
      <Section title={t("Capabilities")}>
        {agent.capabilities.map((offer) => (
          <div key={`${offer.name} ${offer.constraints}`} className="item">
            <a href={linkTo("capabilities", { name: offer.name })}>{offer.name}</a>
            {offer.description && <p className="muted">{offer.description}</p>}
            <Terms offer={offer} />
            <Schemas {...offer} />
          </div>
        ))}
      </Section>
    </>
  );
}
