import type { AgentSpec, Capability } from "../../protocol/card.js";
import { checkCard } from "../../protocol/card-checks.js";
import { messageOf } from "../../protocol/errors.js";
import { stringifyJson } from "../../protocol/json.js";
import type { Sidecar } from "../sidecar.js";

/** Leaves room in a card for its other fields. */
const MAX_BYTES = 500 * 1024;

/** Keeps the bridge's card at what the peer exports, as far as this mesh's rules let it offer that. */
export class Imports {
  /** Of the peer's list, as the peer names it. */
  edition = "";
  names: string[] = [];
  readonly #sidecar: Sidecar;
  readonly #spec: AgentSpec;
  #usable: Capability[] = [];
  #shown: Capability[] = [];

  constructor(sidecar: Sidecar, spec: AgentSpec) {
    this.#sidecar = sidecar;
    this.#spec = spec;
    sidecar.directory.onChange(() => this.#show());
  }

  replace(edition: string, offers: Capability[]): void {
    let bytes = 0;
    this.edition = edition;
    // One bad offer does not cost the others their place.
    this.#usable = offers.filter((offer) => {
      try {
        const size = Buffer.byteLength(stringifyJson(offer)) + 1;
        if (bytes + size > MAX_BYTES) throw new Error("The peer's capabilities do not all fit in one card.");
        checkCard({ ...this.#spec, capabilities: [offer] });
        bytes += size;
        return true;
      } catch (error) {
        this.#sidecar.log.warn({ capability: offer.name }, `A peer's capability is left out. ${messageOf(error)}`);
        return false;
      }
    });
    this.#show();
  }

  #show(): void {
    const { id, directory } = this.#sidecar;
    const allowed = this.#usable.filter(({ name }) => !directory.catalog.offerBarredBy(id, name));
    if (allowed.length === this.#shown.length && allowed.every((offer, at) => offer === this.#shown[at])) return;
    this.#shown = allowed;
    this.names = [...new Set(allowed.map(({ name }) => name))];
    this.#sidecar.offer(allowed);
  }
}
