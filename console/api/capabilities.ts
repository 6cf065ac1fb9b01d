import { useMemo } from "react";
import type { Capability } from "../../protocol/card.js";
import { slowly, useAgents, useLive } from "./queries.js";
import type { Agent } from "./types.js";

type Described = Pick<Capability, "description" | "input_schema" | "output_schema">;

export interface CapabilityEntry extends Described {
  name: string;
  aliases: string[];
  offers: { agent: Agent; offer: Capability }[];
}

interface Dictionary {
  capabilities?: Record<string, Described & { aliases?: string[] }>;
}

function gather(agents: Agent[], { capabilities = {} }: Dictionary): CapabilityEntry[] {
  const entries = new Map<string, CapabilityEntry>();
  for (const [name, { aliases = [], ...described }] of Object.entries(capabilities)) {
    const entry = { ...described, name, aliases, offers: [] };
    for (const each of [name, ...aliases]) entries.set(each, entry);
  }
  for (const agent of agents) {
    for (const offer of agent.capabilities) {
      const entry: CapabilityEntry = entries.get(offer.name) ?? { name: offer.name, aliases: [], offers: [] };
      entries.set(offer.name, entry);
      if (agent.status !== "offline") entry.offers.push({ agent, offer });
      entry.description ??= offer.description;
      entry.input_schema ??= offer.input_schema;
      entry.output_schema ??= offer.output_schema;
    }
  }
  return [...new Set(entries.values())].sort((a, b) => a.name.localeCompare(b.name));
}

/** Every capability that the dictionary defines or an agent offers, with its aliases folded in. */
export function useCapabilities() {
  const query = useAgents();
  const dictionary = useLive<Dictionary>("dictionary", {}, { every: slowly }).data;
  const capabilities = useMemo(() => gather(query.data?.agents ?? [], dictionary ?? {}), [query.data, dictionary]);
  return { query, capabilities };
}
