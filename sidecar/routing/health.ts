import type { Card } from "../../protocol/card.js";
import type { MeshView } from "./mesh-view.js";
import { Latency, Typical, Vitals } from "./vitals.js";

const FAILURES_TO_EJECT = 5;
const FIRST_PROBE_AFTER = 1000;
const LONGEST_PROBE_GAP = 30_000;

/** `refused`: it was full or draining. `neutral`: the caller's own mistake, or a cancel. */
export type Outcome = "ok" | "failed" | "refused" | "unreachable" | "neutral";

/** Tracks each agent's vitals, ejects one that fails, and probes it back. */
export class Health {
  onEject: (card: Card) => void = () => {};
  readonly #view: MeshView;
  readonly #probe: (card: Card) => Promise<boolean>;
  readonly #vitals = new Map<string, Vitals>();
  readonly #typical = new Map<string, Typical>();

  constructor(view: MeshView, probe: (card: Card) => Promise<boolean>) {
    this.#view = view;
    this.#probe = probe;
  }

  /** Each start of an agent begins with a clean record. */
  of(card: Card): Vitals {
    const known = this.#vitals.get(card.agent_id);
    if (known?.incarnation === card.incarnation) return known;
    const vitals = new Vitals(card.incarnation);
    // A late reply from an earlier start must not displace its successor's record.
    if (this.#isLive(card)) {
      if (this.#vitals.size > 2 * this.#view.roster.live.size + 100) this.#forgetDeparted();
      this.#vitals.set(card.agent_id, vitals);
    }
    return vitals;
  }

  latencyOf(vitals: Vitals, capability: string): Latency {
    let latency = vitals.latencies.get(capability);
    if (!latency) {
      const tag = this.#view.catalog.canonical(capability);
      const typical = this.#typical.get(tag) ?? new Typical();
      this.#typical.set(tag, typical);
      latency = new Latency(typical);
      vitals.latencies.set(capability, latency);
    }
    return latency;
  }

  observe(card: Card, vitals: Vitals, outcome: Outcome, now: number): void {
    if (outcome === "ok") {
      vitals.observeOutcome(true, now);
      vitals.standing = "healthy";
      vitals.ejections = 0;
    } else if (outcome === "failed") {
      vitals.observeOutcome(false, now);
      if (vitals.failuresInRow >= FAILURES_TO_EJECT) this.#eject(card, vitals);
    } else if (outcome === "unreachable") this.#eject(card, vitals);
  }

  suspect(card: Card): void {
    const vitals = this.of(card);
    if (vitals.standing !== "healthy") return;
    vitals.standing = "suspect";
    void this.check(card);
  }

  /** Probes now. One that answers is back, though one more failure in a row ejects it again, for longer. */
  check(card: Card): Promise<boolean> {
    const vitals = this.of(card);
    vitals.probing ??= this.#probe(card)
      .catch(() => false)
      .then((answered) => {
        vitals.probing = undefined;
        if (answered) vitals.readmit();
        else this.#eject(card, vitals);
        return answered;
      });
    return vitals.probing;
  }

  close(): void {
    for (const vitals of this.#vitals.values()) clearTimeout(vitals.probeTimer);
  }

  #eject(card: Card, vitals: Vitals): void {
    if (vitals.standing !== "ejected") this.onEject(card);
    vitals.standing = "ejected";
    if (vitals.probeTimer) return;
    const gap = Math.min(FIRST_PROBE_AFTER * 2 ** vitals.ejections++, LONGEST_PROBE_GAP);
    vitals.probeTimer = setTimeout(() => {
      vitals.probeTimer = undefined;
      if (vitals.standing !== "healthy" && this.#isLive(card)) void this.check(card);
      // It may come back after a silence under the same incarnation, and then starts afresh.
      else if (!this.#isLive(card)) vitals.standing = "healthy";
    }, gap).unref();
  }

  #isLive(card: Card): boolean {
    return this.#view.card(card.agent_id)?.incarnation === card.incarnation;
  }

  #forgetDeparted(): void {
    for (const id of this.#vitals.keys()) if (!this.#view.card(id)) this.#vitals.delete(id);
  }
}
