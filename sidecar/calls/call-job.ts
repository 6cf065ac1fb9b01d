import type { Capability } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { encodeFrame, type Frame, type FrameOf } from "../../protocol/frames.js";
import type { OnwardRouting } from "../../protocol/options.js";
import { isBlob, Payload } from "../../protocol/payload.js";
import { addUsage, type Usage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import type { Executor } from "../execution/executor.js";
import { Job, type Outcome } from "../execution/job.js";

/** The chunks of one call are kept for a resend up to this length. Beyond it the oldest are let go. */
const MAX_KEPT_LENGTH = 8 * 1024 * 1024;

/** A call at its receiver. It keeps what it sent until the caller has it, so that a lost receipt can be asked for. */
export class CallJob extends Job {
  readonly durable = false;
  readonly routing: OnwardRouting | undefined;
  /** Whether the caller wants chunks. */
  readonly streams: boolean;
  readonly #n: number;
  readonly #caller: string;
  readonly #packedInput: string;
  readonly #arrivedAt = performance.now();
  #acknowledged = false;
  #usage: Usage | undefined;
  #chunks: (string | undefined)[] | undefined;
  #firstKept = 0;
  #keptLength = 0;
  #reply: string | undefined;
  /** Set while large payloads are being stored, so that what follows keeps its order. */
  #sending: Promise<void> | undefined;

  constructor(
    context: Context,
    executor: Executor,
    offer: Capability,
    request: FrameOf<"task_request">,
    packedInput: string,
    caller: string,
  ) {
    super(context, executor, request.work, offer);
    this.attempt = request.attempt;
    this.deadline = this.#arrivedAt + request.remaining_ms;
    this.#n = request.n;
    this.streams = request.stream === true;
    this.routing = request.routing;
    this.#packedInput = packedInput;
    this.#caller = caller;
  }

  begin(): void {
    if (isBlob(this.#packedInput) || this.work.budgets) void this.#prepare();
    else this.#run(Payload.fromLine(this.#packedInput));
  }

  report(outcome: Outcome): void {
    if (outcome instanceof Payload && !this.#sending && outcome.line.length <= this.context.blobs.inlineLimit) {
      this.#sendReply(outcome.line);
    } else if (outcome instanceof Payload) {
      this.#inOrder(async () => this.#sendReply(await this.context.blobs.pack(outcome)));
    } else this.#inOrder(() => this.#sendReply(outcome));
  }

  acknowledge(): void {
    if (this.#acknowledged || this.#reply) return;
    this.#acknowledged = true;
    this.context.peers.send(this.#caller, { v: 1, type: "ack", n: this.#n });
  }

  /** Answers a query: whatever the caller has missed, and then the reply or a fresh acknowledgement. */
  resend(chunksReceived: number): void {
    const { peers } = this.context;
    if (chunksReceived < this.#firstKept) {
      const error = new ReachError(
        "OUTCOME_UNKNOWN",
        "Part of the stream was lost in transit. Submit it as a task instead.",
      );
      this.executor.abort(this, error);
      return peers.send(this.#caller, { v: 1, type: "error", n: this.#n, load: 0, error: error.toJSON() });
    }
    for (const chunk of this.#chunks?.slice(chunksReceived) ?? []) if (chunk) peers.sendEncoded(this.#caller, chunk);
    this.#acknowledged = false;
    if (this.#reply) peers.sendEncoded(this.#caller, this.#reply);
    else this.acknowledge();
  }

  emit(chunk: Payload): Promise<void> {
    if (!this.streams || this.endedAt !== undefined) return Promise.resolve();
    return this.#inOrder(async () => {
      const packed = await this.context.blobs.pack(chunk);
      this.#chunks ??= [];
      const text = encodeFrame({ v: 1, type: "chunk", n: this.#n, index: this.#chunks.length }, packed);
      this.#chunks.push(text);
      for (this.#keptLength += text.length; this.#keptLength > MAX_KEPT_LENGTH; this.#firstKept++) {
        this.#keptLength -= this.#chunks[this.#firstKept]?.length ?? 0;
        this.#chunks[this.#firstKept] = undefined;
      }
      this.context.peers.sendEncoded(this.#caller, text);
    });
  }

  ask(): Promise<Payload> {
    const detail = "A call stores nothing, so it cannot wait for a person's answer. Submit the work as a task.";
    return Promise.reject(new ReachError("INVALID_INPUT", detail));
  }

  remember(): Promise<void> {
    return Promise.resolve();
  }

  protected addUsage(usage: Usage): void {
    this.#usage = addUsage(this.#usage, usage);
    // The caller may send more work as soon as it has the reply, and that work must find this spent.
    if (this.work.budgets) void this.#inOrder(() => this.context.ledger.settled());
  }

  async #prepare(): Promise<void> {
    try {
      await this.context.ledger.checkBudgets(this.work);
      this.#run(await this.context.blobs.unpack(this.#packedInput));
    } catch (error) {
      const { code, message } = ReachError.from(error);
      this.executor.abort(this, new ReachError(code, message, { notStarted: true }));
    }
  }

  #run(input: Payload): void {
    this.input = input;
    try {
      this.context.directory.checkInput(this.offer, input);
    } catch (error) {
      return this.executor.abort(this, ReachError.from(error, "INVALID_INPUT"));
    }
    this.executor.execute(this);
  }

  #inOrder(send: () => void | Promise<void>): Promise<void> {
    this.#sending = (this.#sending ?? Promise.resolve()).then(send).catch((error: unknown) => {
      const failure = ReachError.from(error);
      this.#sendReply(failure);
      this.executor.abort(this, failure);
    });
    return this.#sending;
  }

  #sendReply(outcome: string | ReachError): void {
    if (this.#reply) return;
    const [n, load, usage, chunks] = [this.#n, this.executor.load - 1, this.#usage, this.#chunks?.length];
    const waited_ms = this.startedAt - this.#arrivedAt >= 1 ? Math.floor(this.startedAt - this.#arrivedAt) : undefined;
    const frame: Frame =
      typeof outcome === "string"
        ? { v: 1, type: "task_result", n, load, waited_ms, usage, chunks }
        : { v: 1, type: "error", n, load: load + 1, waited_ms, usage, chunks, error: outcome.toJSON() };
    this.#reply = encodeFrame(frame, typeof outcome === "string" ? outcome : "");
    this.context.peers.sendEncoded(this.#caller, this.#reply);
  }
}
