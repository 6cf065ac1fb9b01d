import { AGENT_CARD_PATH, AgentCard } from "@a2a-js/sdk";
import { z } from "zod";
import { parseInput, ReachError } from "../../protocol/errors.js";
import { Payload } from "../../protocol/payload.js";
import { isLoopback } from "../api/http/guard.js";
import type { Found } from "./adapted.js";
import { isReachError, reasonOf } from "./sdk-fetch.js";

const CARD_TIMEOUT = 10_000;
const OLD_CARD_PATH = ".well-known/agent.json";
const BINDINGS = ["JSONRPC", "HTTP+JSON"];

const optional = <T>(schema: z.ZodType<T>) => schema.nullish().transform((given) => given ?? undefined);
const modes = optional(z.array(z.string()));

/** Only what the link needs, from a card of any version: cards in use often lack fields that the spec requires. */
const cardSchema = z.object({
  name: optional(z.string()),
  description: optional(z.string()),
  capabilities: optional(z.object({ streaming: z.union([z.boolean(), z.stringbool()]).catch(false) })),
  defaultInputModes: modes,
  skills: optional(z.array(z.object({ id: z.string(), description: optional(z.string()), inputModes: modes }))),
  supportedInterfaces: optional(
    z.array(
      z.object({
        url: z.string(),
        protocolBinding: z.string(),
        protocolVersion: optional(z.string()),
        tenant: optional(z.string()),
      }),
    ),
  ),
  url: optional(z.string()),
  preferredTransport: optional(z.string()),
  additionalInterfaces: optional(z.array(z.object({ url: z.string(), transport: z.string() }))),
});
export type RemoteCard = z.output<typeof cardSchema>;

export interface Skill extends Found {
  /** It takes no data parts. */
  textOnly: boolean;
}

export const parseCard = (card: unknown, where: string): RemoteCard =>
  parseInput(cardSchema, card, `The agent card at ${where}`);

export async function fetchCard(address: string, fetcher: typeof fetch): Promise<RemoteCard> {
  const base = new URL(address);
  const isCard = base.pathname.endsWith(".json");
  const paths = [AGENT_CARD_PATH, OLD_CARD_PATH].flatMap((path) => [
    `${base.pathname.replace(/\/$/, "")}/${path}`,
    `/${path}`,
  ]);
  const answers: string[] = [];
  for (const path of new Set(isCard ? [base.pathname + base.search] : paths)) {
    const url = new URL(base.origin + path);
    const init = { headers: { "A2A-Version": "1.0" }, signal: AbortSignal.timeout(CARD_TIMEOUT) };
    const response = await fetcher(url, init).catch((error: unknown) => {
      if (isReachError(error)) throw error;
      throw new ReachError("SETUP", `${url} cannot be read (${reasonOf(error)}). Check the agent's address.`);
    });
    const text = await response.text();
    if (response.ok) return parseCard(Payload.fromJson(text, `The agent card at ${url}`).value, url.href);
    answers.push(`${url.pathname} answered ${response.status}`);
  }
  const fix = "Give the agent's base URL or its card's URL, and any credentials under headers in a manifest.";
  throw new ReachError("SETUP", `${base.origin} has no agent card: ${answers.join(", ")}. ${fix}`);
}

/** An agent that lists no skills is offered under its name. */
export function skillsOf(card: RemoteCard): Skill[] {
  const whole = card.name ? [{ id: card.name, description: card.description, inputModes: undefined }] : [];
  return (card.skills?.length ? card.skills : whole).map(({ id, description, inputModes }) => {
    const accepted = (inputModes?.length ? inputModes : card.defaultInputModes) ?? [];
    return { name: id, description, textOnly: !accepted.some((mode) => /json|^data$|^\*\/\*$/i.test(mode)) };
  });
}

/**
 * The card as the SDK's client needs it, with the one interface to use.
 *
 * Cards often give the address that the agent binds, such as 0.0.0.0 or a container's localhost, so only the path is
 * taken from them. And a card must not be able to send the sidecar, with its headers, to a host that no one named.
 */
export function clientCardOf(card: RemoteCard, address: string, endpoint?: string): AgentCard {
  const old = [
    { url: card.url, transport: card.preferredTransport ?? "JSONRPC" },
    ...(card.additionalInterfaces ?? []),
  ];
  const interfaces = card.supportedInterfaces?.length
    ? card.supportedInterfaces.map((each) => ({ ...each, protocolVersion: each.protocolVersion ?? "1.0" }))
    : old.map(({ url = address, transport }) => ({ url, protocolBinding: transport, protocolVersion: "0.3" }));
  const usable = interfaces.filter(({ protocolBinding }) => BINDINGS.includes(protocolBinding.toUpperCase()));
  const chosen = usable.find(({ protocolVersion }) => protocolVersion.startsWith("1.")) ?? usable[0];
  if (!chosen) {
    const offered = interfaces.map(({ protocolBinding }) => protocolBinding).join(", ");
    throw new ReachError("SETUP", `The agent speaks only ${offered}. Turn on its JSON-RPC or HTTP+JSON binding.`);
  }
  const given = new URL(address);
  const named = new URL(chosen.url, given);
  const isOwn =
    named.hostname === given.hostname || isLoopback(named.host) || /^(0\.0\.0\.0|\[::\])$/.test(named.hostname);
  if (!endpoint && !isOwn) {
    const detail = `The card at ${given.origin} sends work to another host. If that is right, write "endpoint: ${named.href}" in a manifest.`;
    throw new ReachError("SETUP", detail);
  }
  const url = endpoint ?? given.origin + named.pathname + named.search;
  return AgentCard.fromJSON({ capabilities: card.capabilities ?? {}, supportedInterfaces: [{ ...chosen, url }] });
}
