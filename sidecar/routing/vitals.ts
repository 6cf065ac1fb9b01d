// What one caller has seen of one agent. Everything fades with time: an agent that looks bad gets no traffic, so
// without fading it could never show that it has recovered.

const LATENCY_MEMORY = 60_000;
const FAILURE_MEMORY = 60_000;
const LOAD_MEMORY = 1000;
/** The number of recent calls that an average stands for. */
const SPAN = 20;
const OUTLIER = 8;
/** Low enough for a readmitted agent to get work again, except under the profile `critical`. */
const FAILURE_RATE_ON_TRIAL = 0.03;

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

  get isMeasured(): boolean {
    return this.#samples >= 1;
  }

  estimate(now: number): number {
    const typical = this.#typical.ms;
    if (!this.isMeasured) return typical;
    return typical + (this.#mean - typical) * this.#freshness(now);
  }

  observe(ms: number, now: number): void {
    if (this.#samples < 0) this.#samples = 0;
    else {
      this.#samples = Math.min(SPAN, this.#samples * this.#freshness(now) + 1);
      // One pause must not brand an agent as slow. One that has really slowed down gets there in a few calls.
      const counted = this.#samples > 2 ? Math.min(ms, OUTLIER * (this.#mean + 1)) : ms;
      this.#mean += (counted - this.#mean) / this.#samples;
      this.#typical.observe(counted);
    }
    this.#at = now;
  }

  /** Takes another caller's figure, unless there is one of our own. */
  adopt(ms: number, now: number): void {
    if (this.isMeasured && this.#freshness(now) > 0) return;
    this.#samples = 0;
    this.observe(ms, now);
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

  /** Takes another caller's figure, unless there is one of our own. */
  adoptSuccessRate(rate: number, now: number): void {
    if (this.#outcomeAt > 0 && now - this.#outcomeAt < FAILURE_MEMORY) return;
    this.#failureRate = 1 - rate;
    this.#outcomeAt = now;
  }

  readmit(): void {
    if (this.standing === "ejected") this.#failureRate = Math.min(this.#failureRate, FAILURE_RATE_ON_TRIAL);
    this.standing = "healthy";
  }

  observeOutcome(ok: boolean, now: number): void {
    const rate = 1 - this.successRate(now);
    this.#failureRate = rate + ((ok ? 0 : 1) - rate) / SPAN;
    this.#outcomeAt = now;
    this.failuresInRow = ok ? 0 : this.failuresInRow + 1;
  }
}
