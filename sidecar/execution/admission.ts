import type { Capability, Card } from "../../protocol/card.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { Directory } from "../routing/directory.js";

/** The receiver's own checks, for calls and tasks alike. The sender's only save a trip. */
export class Admission {
  readonly #card: Card;
  readonly #directory: Directory;
  #offers = new Map<string, Capability>();

  constructor(card: Card, directory: Directory) {
    this.#card = card;
    this.#directory = directory;
    this.offer(card.capabilities);
  }

  offer(capabilities: Capability[]): void {
    this.#offers = new Map(capabilities.map((offer) => [offer.name, offer]));
  }

  /** The capability to run, or why not. `tag` is the offer that the sender's router matched. */
  check(work: Work, tag: string): Capability | ReachError {
    const offer = this.#offers.get(tag);
    // An instance that the policy bars may share its queue with one that it allows.
    if (!offer || this.#directory.catalog.offerBarredBy(this.#card.agent_id, tag)) {
      const detail = `The agent ${this.#card.agent_id} no longer offers "${tag}".`;
      return new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true });
    }
    const tenant = work.tenant ?? DEFAULT_TENANT;
    if (this.#directory.permits(work.source_agent, tag, tenant)) return offer;
    const detail = `The access policy does not let ${work.source_agent} use "${tag}" for the tenant "${tenant}". Ask an operator to allow it.`;
    return new ReachError("FORBIDDEN", detail);
  }
}
