import type { Capability, Card } from "../../protocol/card.js";
import { serviceOf } from "../../protocol/names.js";
import type { Sidecar } from "../../sidecar/sidecar.js";

/** Who would do one of an agent's capabilities without it. */
export interface Cover {
  capability: string;
  idempotent: boolean;
  stand_ins: string[];
}

const PING_PATIENCE = 2000;

/** How much work the agent has in hand, or undefined if it does not answer. */
export function loadOf(sidecar: Sidecar, agentId: string): Promise<number | undefined> {
  return new Promise((resolve) => {
    setTimeout(resolve, PING_PATIENCE, undefined).unref();
    sidecar.ping(agentId).then(
      ({ load }) => resolve(load),
      () => resolve(undefined),
    );
  });
}

/** Others that are sure to accept whatever this offer accepts. */
function candidatesFor({ directory }: Sidecar, card: Card, { name, constraints }: Capability): Card[] {
  const { catalog } = directory;
  const pin = catalog.get("pin", catalog.canonical(name));
  const asksNoMore = (offer: Capability) =>
    directory.matches(name, offer.name) && offer.constraints.every((one) => constraints.includes(one));
  return [...directory.offering(name)].filter(
    (other) =>
      other.agent_id !== card.agent_id &&
      directory.takesWork(other) &&
      !catalog.offerBarredBy(other.agent_id, name) &&
      other.capabilities.some(asksNoMore) &&
      (!pin?.strict || [other.agent_id, serviceOf(other.agent_id)].includes(pin.target)),
  );
}

/** A card outlives its agent for a while, so a stand-in counts only if it answers now. */
export async function coverFor(sidecar: Sidecar, card: Card): Promise<Cover[]> {
  const offers = card.capabilities.map((offer) => ({
    offer,
    ids: candidatesFor(sidecar, card, offer).map(({ agent_id }) => agent_id),
  }));
  const alive = new Set<string>();
  const everyone = [...new Set(offers.flatMap(({ ids }) => ids))];
  await Promise.all(everyone.map(async (id) => (await loadOf(sidecar, id)) !== undefined && alive.add(id)));
  return offers.map(({ offer, ids }) => ({
    capability: offer.name,
    idempotent: offer.idempotent,
    stand_ins: ids.filter((id) => alive.has(id)).sort(),
  }));
}

export const uncovered = (cover: Cover[]): string[] =>
  cover.flatMap(({ capability, stand_ins }) => (stand_ins.length === 0 ? [capability] : []));
