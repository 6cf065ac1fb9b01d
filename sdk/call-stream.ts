import { ReachError } from "../protocol/errors.js";
import type { CallOptions } from "./request-options.js";
import type { Json } from "./values.js";

const MAX_UNREAD_CHUNKS = 100_000;

export interface StreamOptions extends CallOptions {
  /**
   * Called when a retry starts the chunks again after some were read: discard those. Without it the loop throws at
   * that point, because the chunks of two attempts must not be joined.
   */
  onRestart?: (attempt: number) => void;
}

/** The chunks of one call, in order, and then its result. */
export class CallStream<Chunk = Json, Result = Json> implements AsyncIterable<Chunk> {
  readonly #result: Promise<Result>;
  readonly #cancel = new AbortController();
  readonly #onRestart: StreamOptions["onRestart"];
  #unread: Chunk[] = [];
  #attempt = 0;
  #ended = false;
  #overflowed = false;
  #wake: (() => void) | undefined;

  constructor(call: (options: CallOptions) => Promise<Result>, options: StreamOptions = {}) {
    const { onRestart, onChunk, signal, ...rest } = options;
    this.#onRestart = onRestart;
    this.#result = call({
      ...rest,
      signal: signal ? AbortSignal.any([signal, this.#cancel.signal]) : this.#cancel.signal,
      onChunk: (chunk, attempt) => {
        this.#receive(chunk, attempt);
        onChunk?.(chunk, attempt);
      },
    });
    const end = () => {
      this.#ended = true;
      this.#wake?.();
    };
    this.#result.then(end, end);
  }

  result(): Promise<Result> {
    return this.#result;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    let attemptRead: number | undefined;
    try {
      while (this.#unread.length > 0 || !this.#ended || this.#overflowed) {
        if (this.#overflowed) throw tooSlow();
        if (this.#unread.length === 0) {
          await new Promise<void>((resolve) => {
            this.#wake = resolve;
          });
          continue;
        }
        if (attemptRead !== undefined && attemptRead !== this.#attempt) this.#restart();
        attemptRead = this.#attempt;
        yield* this.#unread.splice(0);
      }
      await this.#result;
    } finally {
      if (!this.#ended) this.#cancel.abort();
    }
  }

  #receive(chunk: Chunk, attempt: number): void {
    if (attempt !== this.#attempt) this.#unread = [];
    this.#attempt = attempt;
    if (this.#unread.length < MAX_UNREAD_CHUNKS) this.#unread.push(chunk);
    else this.#overflowed = true;
    this.#wake?.();
  }

  #restart(): void {
    if (!this.#onRestart) throw restarted();
    this.#onRestart(this.#attempt);
  }
}

const restarted = () =>
  new ReachError(
    "AGENT_ERROR",
    "The agent failed midway and a retry began the chunks again, so those read so far are void. Pass onRestart to discard them and read on.",
  );

const tooSlow = () =>
  new ReachError(
    "BUSY",
    `More than ${MAX_UNREAD_CHUNKS} chunks were waiting to be read. Read faster, or submit a task, whose chunks are stored.`,
  );
