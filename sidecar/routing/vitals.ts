// What one caller has seen of one agent. Everything fades with time: an agent that looks bad gets no traffic, so
// without fading it could never show that it has recovered.

const LATENCY_MEMORY = 60_000;
const FAILURE_MEMORY = 60_000;
const LOAD_MEMORY = 1000;
/** The number of recent calls that an average stands for. */
const SPAN = 20;

/** 1 for fresh knowledge, falling to 0 at the age `memory`. */
const freshness = (age: number, memory: number): number => (age >= memory ? 0 : 1 - age / memory);

/** The usual run time of one capability over all agents, which stands in where an agent's own is unknown. */
export class Typical {
  ms = 0;

  observe(ms: number): void {
    this.ms += this.ms === 0 ? ms : (ms - this.ms) / SPAN;
  }
}

/** How long one agent takes for one capability. */
export class Latency {
  readonly #typical: Typical;
  #mean = 0;
  /** Starts below 0, which leaves out the first call: that one pays for connections and warm-up. */
  #samples = -1;
  #at = 0;

  constructor(typical: Typical) {
    this.#typical = typical;
  }

  estimate(now: number): number {
    const typical = this.#typical.ms;
    if (this.#samples < 1) return typical;
    return typical + (this.#mean - typical) * this.#freshness(now);
  }

  observe(ms: number, now: number): void {
    if (this.#samples < 0) this.#samples = 0;
    else {
      this.#samples = Math.min(SPAN, this.#samples * this.#freshness(now) + 1);
      this.#mean += (ms - this.#mean) / this.#samples;
      this.#typical.observe(ms);
    }
    this.#at = now;
  }

  #freshness(now: number): number {
    return freshness(now - this.#at, Math.max(LATENCY_MEMORY, SPAN * this.#typical.ms));
  }
}

export type Standing = "healthy" | "suspect" | "ejected";

export class Vitals {
  readonly incarnation: string;
  readonly latencies = new Map<string, Latency>();
  standing: Standing = "healthy";
  inFlight = 0;
  failuresInRow = 0;
  /** Ejections since the last success. */
  ejections = 0;
  probeTimer: NodeJS.Timeout | undefined;
  probing: Promise<boolean> | undefined;
  /** Work there that is not this caller's. */
  #othersLoad = 0;
  #loadAt = 0;
  #failureRate = 0;
  #outcomeAt = 0;

  constructor(incarnation: string) {
    this.incarnation = incarnation;
  }

  load(now: number): number {
    return this.inFlight + this.#othersLoad * freshness(now - this.#loadAt, LOAD_MEMORY);
  }

  successRate(now: number): number {
    return 1 - this.#failureRate * freshness(now - this.#outcomeAt, FAILURE_MEMORY);
  }

  observeLoad(load: number, now: number): void {
    this.#othersLoad = Math.max(0, load - this.inFlight);
    this.#loadAt = now;
  }

  observeOutcome(ok: boolean, now: number): void {
    const rate = 1 - this.successRate(now);
    this.#failureRate = rate + ((ok ? 0 : 1) - rate) / SPAN;
    this.#outcomeAt = now;
    this.failuresInRow = ok ? 0 : this.failuresInRow + 1;
  }
}
