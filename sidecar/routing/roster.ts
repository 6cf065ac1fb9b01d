import { isDeepStrictEqual } from "node:util";
import type { Card } from "../../protocol/card.js";
import { supersedes } from "../../protocol/card-checks.js";
import type { Member } from "../../protocol/subjects.js";

/** Who is alive: the index's cards, overlaid with what sidecars said themselves while the registry could not. */
export class Roster {
  readonly live = new Map<string, Card>();
  readonly #indexed: ReadonlyMap<string, Card>;
  readonly #onChange: (before: Card | undefined, after: Card | undefined) => void;
  readonly #overlay = new Map<string, { card: Card; heardAt: number }>();
  /** Indexed cards whose process is gone. One that was only `missing` may yet be heard from. */
  readonly #gone = new Map<string, { incarnation: string; missing: boolean }>();

  constructor(indexed: ReadonlyMap<string, Card>, onChange: (before?: Card, after?: Card) => void) {
    this.#indexed = indexed;
    this.#onChange = onChange;
  }

  get hasMissing(): boolean {
    return [...this.#gone.values()].some(({ missing }) => missing);
  }

  /** An agent's own word on its card. */
  heard(card: Card, now: number): void {
    const id = card.agent_id;
    const known = this.#overlay.get(id)?.card;
    if (known && !supersedes(card, known)) return;
    if (this.#gone.get(id)?.incarnation === card.incarnation) this.#gone.delete(id);
    this.#overlay.set(id, { card: known && isDeepStrictEqual(card, known) ? known : card, heardAt: now });
    this.refresh(id);
  }

  remove({ agent_id: id, incarnation }: Member, missing: boolean): void {
    if (this.#overlay.get(id)?.card.incarnation === incarnation) this.#overlay.delete(id);
    if (this.#indexed.get(id)?.incarnation === incarnation) this.#gone.set(id, { incarnation, missing });
    this.refresh(id);
  }

  /** Drops the cards that have not reached the index although the registry has long been back. */
  forgetHeardBefore(time: number): void {
    for (const [id, { heardAt }] of this.#overlay) {
      if (heardAt >= time) continue;
      this.#overlay.delete(id);
      this.refresh(id);
    }
  }

  /** Call after the index's card for `id` has changed. */
  refresh(id: string): void {
    const indexed = this.#indexed.get(id);
    let heard = this.#overlay.get(id)?.card;
    if (heard && indexed && (!supersedes(heard, indexed) || isDeepStrictEqual(heard, indexed))) {
      this.#overlay.delete(id);
      heard = undefined;
    }
    // A later start has replaced the indexed one, which must not come back when the later one leaves.
    if (heard && indexed && heard.incarnation !== indexed.incarnation) {
      this.#gone.set(id, { incarnation: indexed.incarnation, missing: false });
    }
    if (this.#gone.get(id)?.incarnation !== indexed?.incarnation) this.#gone.delete(id);
    const before = this.live.get(id);
    const after = heard ?? (this.#gone.has(id) ? undefined : indexed);
    if (after === before) return;
    if (after) this.live.set(id, after);
    else this.live.delete(id);
    this.#onChange(before, after);
  }
}
