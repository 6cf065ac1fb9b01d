import { BATCH_LENGTH, FOLLOW_HOLD, type Message, type Progress, type RequestOf } from "../../protocol/bridge.js";
import { ReachError } from "../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES, type Payload } from "../../protocol/payload.js";
import type { Usage } from "../../protocol/usage.js";
import type { Sidecar } from "../sidecar.js";
import { discreet, type Exports } from "./exports.js";

const MAX_CALLS = 2048;
/** A call that nobody has asked about for this long has lost its caller. */
const ORPHANED_AFTER = 3 * FOLLOW_HOLD;

/** A call in progress here, with the chunks that its caller has yet to fetch. */
class ServedCall {
  readonly stop = new AbortController();
  readonly #chunks: Payload[] = [];
  #length = 0;
  #delivery: number | undefined;
  #end: { outcome: Payload | ReachError; usage?: Usage } | undefined;
  #wake = () => {};

  add(chunk: Payload, delivery: number): void {
    this.#delivery ??= delivery;
    if (this.#end) return;
    // The chunks that have crossed are void, and only a new attempt on the other side can say so.
    if (delivery !== this.#delivery) return this.end(new ReachError("PREEMPTED", "The work was interrupted."));
    if (this.#length > MAX_PAYLOAD_BYTES) {
      return this.end(new ReachError("OUTCOME_UNKNOWN", "The stream outran the link. Submit it as a task instead."));
    }
    this.#chunks.push(chunk);
    this.#length += chunk.line.length;
    this.#wake();
  }

  end(outcome: Payload | ReachError, usage?: Usage): void {
    this.#end ??= { outcome, usage };
    this.stop.abort();
    this.#wake();
  }

  async next(): Promise<Message<Progress>> {
    if (!this.#end && this.#chunks.length === 0) {
      this.#wake();
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, FOLLOW_HOLD);
      });
      clearTimeout(timer);
    }
    let [count, length] = [0, 0];
    while (count < this.#chunks.length && length < BATCH_LENGTH) length += this.#chunks[count++]?.line.length ?? 0;
    this.#length -= length;
    const payloads = this.#chunks.splice(0, count);
    const body: Progress = { cursor: "", chunks: count, questions: [] };
    if (!this.#end || length >= BATCH_LENGTH) return { body, payloads };
    const { outcome, usage } = this.#end;
    if (outcome instanceof ReachError) return { body: { ...body, end: { error: outcome.toJSON() } }, payloads };
    return { body: { ...body, usage, end: {} }, payloads: [...payloads, outcome] };
  }
}

/** Makes a peer's calls in this mesh. */
export class ServedCalls {
  readonly #sidecar: Sidecar;
  readonly #exports: Exports;
  readonly #calls = new Map<string, { call: ServedCall; expiry: NodeJS.Timeout }>();

  constructor(sidecar: Sidecar, exports: Exports) {
    this.#sidecar = sidecar;
    this.#exports = exports;
  }

  get idle(): boolean {
    return this.#calls.size === 0;
  }

  start({ delivery, stream, work }: RequestOf<"call">, input: Payload): Promise<Message<Progress>> {
    const { options, origin } = this.#exports.admit(work);
    if (this.#calls.size >= MAX_CALLS || this.#calls.has(delivery)) {
      throw new ReachError("BUSY", "The bridge has too many calls in hand. Try again shortly.", { notStarted: true });
    }
    const call = new ServedCall();
    this.#calls.set(delivery, { call, expiry: setTimeout(() => this.cancel(delivery), ORPHANED_AFTER) });
    const onChunk = stream ? call.add.bind(call) : undefined;
    this.#sidecar.call(work.capability, input, options, { ...origin, signal: call.stop.signal, onChunk }).then(
      ({ result, usage }) => call.end(result, usage),
      (error: unknown) => call.end(discreet(error)),
    );
    return this.follow(delivery);
  }

  async follow(delivery: string): Promise<Message<Progress>> {
    const served = this.#calls.get(delivery);
    if (!served) throw new ReachError("OUTCOME_UNKNOWN", "The bridge lost the call, and no one can say how it ended.");
    served.expiry.refresh();
    const progress = await served.call.next();
    if (progress.body.end) this.cancel(delivery);
    return progress;
  }

  cancel(delivery: string, reason = new ReachError("CANCELLED", "The caller stopped waiting.")): void {
    const served = this.#calls.get(delivery);
    clearTimeout(served?.expiry);
    served?.call.end(reason);
    this.#calls.delete(delivery);
  }

  /** A call does not outlive the link. */
  cancelAll(): void {
    const reason = new ReachError("OUTCOME_UNKNOWN", "The link was lost during the call, so the call was stopped.");
    for (const delivery of this.#calls.keys()) this.cancel(delivery, reason);
  }
}
