import type { Overview } from "../../../protocol/reports.js";
import { serviceOf } from "../../api/types.js";

interface Flow {
  rate: number;
  error_rate: number;
}

export interface Service extends Flow {
  name: string;
  /** None for a caller that is not an agent. */
  instances: number;
  unwell: number;
  /** What it sends to others, per second. */
  sent: number;
}

export interface Link extends Flow {
  from: string;
  to: string;
}

/** More than this cannot be read in one picture. */
const MAX_SERVICES = 30;
const MAX_LINKS = 60;

function add(total: Flow, more: Flow): void {
  total.rate += more.rate;
  total.error_rate += more.error_rate;
}

/** Groups instances by type:domain. Services in trouble are kept first, and then the busiest. */
export function groupByService({ agents, edges }: Pick<Overview, "agents" | "edges">) {
  const services = new Map<string, Service>();
  const serviceFor = (id: string): Service => {
    const name = serviceOf(id);
    const service = services.get(name) ?? { name, instances: 0, unwell: 0, sent: 0, rate: 0, error_rate: 0 };
    services.set(name, service);
    return service;
  };
  for (const agent of agents) {
    const service = serviceFor(agent.agent_id);
    service.instances++;
    if (agent.health !== "healthy") service.unwell++;
    add(service, agent);
  }
  const links = new Map<string, Link>();
  for (const edge of edges) {
    const [from, to] = [serviceFor(edge.caller), serviceFor(edge.agent)];
    if (from === to) continue;
    from.sent += edge.rate;
    const key = `${from.name} ${to.name}`;
    const link = links.get(key) ?? { from: from.name, to: to.name, rate: 0, error_rate: 0 };
    links.set(key, link);
    add(link, edge);
  }
  const shown = [...services.values()]
    .sort((a, b) => Math.sign(b.unwell) - Math.sign(a.unwell) || b.rate + b.sent - a.rate - a.sent)
    .slice(0, MAX_SERVICES);
  const names = new Set(shown.map(({ name }) => name));
  const between = [...links.values()].filter(({ from, to }) => names.has(from) && names.has(to));
  return { services: shown, links: between.sort((a, b) => b.rate - a.rate).slice(0, MAX_LINKS), total: services.size };
}
