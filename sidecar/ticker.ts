/** One timer in place of one for each piece of work. It runs from `wake` until `tick` says that nothing is left. */
export class Ticker {
  readonly #period: number;
  readonly #tick: (now: number) => boolean;
  #timer: NodeJS.Timeout | undefined;

  constructor(period: number, tick: (now: number) => boolean) {
    this.#period = period;
    this.#tick = tick;
  }

  wake(): void {
    this.#timer ??= setInterval(() => {
      if (!this.#tick(performance.now())) this.stop();
    }, this.#period);
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
