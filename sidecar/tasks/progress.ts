import { setTimeout as sleep } from "node:timers/promises";
import type { Payload } from "../../protocol/payload.js";
import { addUsage, type Usage } from "../../protocol/usage.js";

/** What one progress record holds. */
export interface Report {
  chunks: Payload[];
  usage?: Usage;
  memo?: string;
}

interface Gathering extends Report {
  length: number;
  stored: Promise<void>;
}

/** What progress needs from its job. */
interface Reporter {
  readonly ended: () => boolean;
  /** Runs `write` after the job's earlier writes. If it fails, so does the job. */
  inTurn(write: () => Promise<void>): Promise<void>;
  store(report: Report): Promise<void>;
}

/** A pause between writes of chunks lets more gather, and gives a cancel its turn at the record. */
const PAUSE = 10;

/** A running task's chunks, usage and memo. Those that are ready together share one record. */
export class Progress {
  readonly #reporter: Reporter;
  readonly #limit: number;
  #next: Gathering | undefined;
  #storedAt = -Infinity;

  constructor(reporter: Reporter, limit: number) {
    this.#reporter = reporter;
    this.#limit = limit;
  }

  emit(chunk: Payload): Promise<void> {
    const next = this.#gather(chunk.line.length);
    next.chunks.push(chunk);
    // A producer that awaits each chunk waits for storage only when it has got well ahead of it.
    return next.length > this.#limit / 2 ? next.stored : Promise.resolve();
  }

  remember(memo: string): Promise<void> {
    const next = this.#gather(0);
    next.memo = memo;
    return next.stored;
  }

  addUsage(usage: Usage): void {
    const next = this.#gather(0);
    next.usage = addUsage(next.usage, usage);
  }

  #gather(length: number): Gathering {
    const size = Math.min(length, this.#limit) + 1;
    if (this.#next && this.#next.length + size <= this.#limit) {
      this.#next.length += size;
      return this.#next;
    }
    const { ended } = this.#reporter;
    const late = ended();
    const stored = this.#reporter.inTurn(async () => {
      const pause = this.#storedAt + PAUSE - performance.now();
      const hasRoom = this.#next === next && next.length <= this.#limit / 2;
      if (pause > 0 && hasRoom && !ended()) await sleep(pause);
      if (this.#next === next) this.#next = undefined;
      if (late) return;
      await this.#reporter.store(next);
      this.#storedAt = performance.now();
    });
    const next: Gathering = { chunks: [], length: size, stored };
    this.#next = next;
    return next;
  }
}
