import { HIGHEST_PRIORITY } from "../../protocol/options.js";
import type { Job } from "./job.js";

/** Jobs that wait for a slot: most urgent first, and in order of arrival within a priority. */
export class WaitingLine {
  readonly #levels: Job[][] = Array.from({ length: HIGHEST_PRIORITY + 1 }, () => []);
  size = 0;
  nested = 0;

  add(job: Job): void {
    this.#levels[job.work.priority]?.push(job);
    this.#count(job, 1);
  }

  remove(job: Job): void {
    const level = this.#levels[job.work.priority] ?? [];
    const at = level.indexOf(job);
    if (at < 0) return;
    if (at === 0) level.shift();
    else level.splice(at, 1);
    this.#count(job, -1);
  }

  /** The first job of at least `minimum` priority that passes the test. */
  find(minimum: number, test: (job: Job) => boolean): Job | undefined {
    for (let priority = HIGHEST_PRIORITY; priority >= minimum; priority--) {
      const job = this.#levels[priority]?.find(test);
      if (job) return job;
    }
    return undefined;
  }

  all(minimum = 1): Job[] {
    return this.size === 0 ? [] : this.#levels.slice(minimum).reverse().flat();
  }

  #count(job: Job, change: number): void {
    this.size += change;
    if (job.nested) this.nested += change;
  }
}
