import { AgentCard } from "@a2a-js/sdk";
import product from "../../../package.json" with { type: "json" };
import { normalizeTag } from "../../../protocol/names.js";
import type { Offering } from "../offerings.js";

export const VERSIONS = ["1.0", "0.3"];
const WORKFLOW = "workflow:";
const MODES = ["application/json", "text/plain"];

export const skillIdOf = ({ kind, name }: Offering): string => (kind === "workflow" ? WORKFLOW + name : name);

export const targetOf = (skillId: string): Pick<Offering, "kind" | "name"> =>
  skillId.startsWith(WORKFLOW)
    ? { kind: "workflow", name: skillId.slice(WORKFLOW.length) }
    : { kind: "capability", name: normalizeTag(skillId) };

/** `only` is the skill of an endpoint that has just one. */
export function cardOf(url: string, offerings: Offering[], only: Offering | undefined): AgentCard {
  const howTo = "A mesh of agents. Name the skill that you want as skillId in a message's metadata.";
  return AgentCard.fromJSON({
    name: only?.name ?? "Agent-Reach",
    description: only?.description ?? howTo,
    version: product.version,
    supportedInterfaces: VERSIONS.map((protocolVersion) => ({ url, protocolBinding: "JSONRPC", protocolVersion })),
    capabilities: { streaming: true, pushNotifications: false },
    securitySchemes: { token: { httpAuthSecurityScheme: { scheme: "Bearer" } } },
    securityRequirements: [{ schemes: { token: { list: [] } } }],
    defaultInputModes: MODES,
    defaultOutputModes: MODES,
    skills: (only ? [only] : offerings).map((offering) => {
      const { name, description, kind, input_schema } = offering;
      // A skill has no field for a schema, and a model that reads the card needs one.
      const takes = input_schema
        ? ` Send one data part that fits this JSON Schema: ${JSON.stringify(input_schema)}`
        : "";
      return { id: skillIdOf(offering), name, description: description + takes, tags: [kind] };
    }),
  });
}

/** A client that names no version gets the 0.3 shape, in which a 1.0 client also finds its interfaces. */
export function cardJson(card: AgentCard, version: string | undefined): unknown {
  const current = { skills: [], ...(AgentCard.toJSON(card) as object) };
  if (version?.startsWith("1.")) return current;
  return {
    ...current,
    protocolVersion: "0.3.0",
    url: card.supportedInterfaces[0]?.url,
    preferredTransport: "JSONRPC",
    securitySchemes: { token: { type: "http", scheme: "Bearer" } },
    securityRequirements: undefined,
    security: [{ token: [] }],
  };
}
