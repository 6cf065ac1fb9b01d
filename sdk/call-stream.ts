import { ReachError } from "../protocol/errors.js";
import type { CallOptions } from "./request-options.js";
import type { Json } from "./values.js";

const MAX_UNREAD_CHUNKS = 100_000;

export interface StreamOptions extends CallOptions {
  /**
   * Called when a retry has made void some chunks that were read: discard those. Without it the loop throws at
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
  /** The attempt that made earlier chunks void, until the loop has dealt with that. */
  #voidedBy: number | undefined;
  #hasGivenChunks = false;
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
        this.#receive(chunk);
        onChunk?.(chunk, attempt);
      },
      onRestart: (attempt) => {
        this.#unread = [];
        this.#voidedBy = attempt;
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
    try {
      while (this.#unread.length > 0 || !this.#ended || this.#overflowed) {
        if (this.#overflowed) throw tooSlow();
        if (this.#unread.length === 0) {
          await new Promise<void>((resolve) => {
            this.#wake = resolve;
          });
          continue;
        }
        this.#announceRestart();
        this.#hasGivenChunks = true;
        yield* this.#unread.splice(0);
      }
      await this.#result;
      this.#announceRestart();
    } finally {
      if (!this.#ended) this.#cancel.abort();
    }
  }

  #receive(chunk: Chunk): void {
    if (this.#unread.length < MAX_UNREAD_CHUNKS) this.#unread.push(chunk);
    else this.#overflowed = true;
    this.#wake?.();
  }

  #announceRestart(): void {
    const attempt = this.#voidedBy;
    this.#voidedBy = undefined;
    if (attempt === undefined || !this.#hasGivenChunks) return;
    this.#hasGivenChunks = false;
    if (!this.#onRestart) throw restarted();
    this.#onRestart(attempt);
  }
}

const restarted = () =>
  new ReachError(
    "AGENT_ERROR",
    "The agent failed midway and was retried, so the chunks read so far are void. Pass onRestart to discard them and read on.",
  );

const tooSlow = () =>
  new ReachError(
    "BUSY",
    `More than ${MAX_UNREAD_CHUNKS} chunks were waiting to be read. Read faster, or submit a task, whose chunks are stored.`,
  );
