import type { AgentSpec, Card } from "./card.js";
import type { Catalog } from "./catalog.js";
import { checkConstraint } from "./constraint.js";
import { ReachError } from "./errors.js";
import { validatorFor } from "./json-schema.js";
import { nearestTags, quoted } from "./similar-tags.js";

/** Every sidecar holds every card in memory. */
const MAX_CARD_BYTES = 512 * 1024;

/** Throws if the dictionary's strict mode or the access policy forbids one of the card's offers. */
export function checkOffers(card: Card, catalog: Catalog): void {
  for (const { name } of card.capabilities) {
    const rule = catalog.offerBarredBy(card.agent_id, name);
    if (rule === "policy") {
      throw new ReachError(
        "FORBIDDEN",
        `The access policy does not let ${card.agent_id} offer "${name}". Remove the capability, or ask an operator to add the agent under \`offer\`.`,
      );
    }
    if (rule === "strict") {
      const nearest = quoted(nearestTags(name, catalog.all("capability").keys())) || "none";
      throw new ReachError(
        "INVALID_INPUT",
        `The dictionary is strict and does not define "${name}". Use a defined tag (nearest: ${nearest}), or add it with \`agent-reach dictionary apply\`.`,
      );
    }
  }
}

/** Throws INVALID_INPUT if callers could not use the card. */
export function checkCard(card: AgentSpec): void {
  const bytes = Buffer.byteLength(JSON.stringify(card));
  if (bytes > MAX_CARD_BYTES) {
    throw new ReachError(
      "INVALID_INPUT",
      `The card of ${card.agent_id} is ${bytes} bytes, over the limit of 512 KiB. Move its schemas to the dictionary.`,
    );
  }
  for (const { name, constraints, input_schema, output_schema } of card.capabilities) {
    for (const constraint of constraints) checkConstraint(constraint);
    if (input_schema) validatorFor(input_schema, `The input_schema of "${name}"`);
    if (output_schema) validatorFor(output_schema, `The output_schema of "${name}"`);
  }
}

/** Whether `card` replaces `other`, a card of the same agent: it is the same start, or a later one. */
export function supersedes(card: Card, other: Card): boolean {
  return card.started_at === other.started_at
    ? card.incarnation >= other.incarnation
    : card.started_at > other.started_at;
}
