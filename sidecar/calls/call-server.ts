import { ReachError } from "../../protocol/errors.js";
import { encodeFrame, type FrameOf } from "../../protocol/frames.js";
import { roleOf } from "../../protocol/names.js";
import type { Context } from "../context.js";
import type { Admission } from "../execution/admission.js";
import type { Availability } from "../execution/availability.js";
import type { Executor } from "../execution/executor.js";
import type { Sender } from "../peers.js";
import { Ticker } from "../ticker.js";
import { young } from "../young.js";
import { CallJob } from "./call-job.js";

/** A call that was refused or declared never to have arrived. Kept so that a late original does not run. */
interface Tombstone {
  deadline: number;
  reply: string;
}

/** Outlives the caller's own deadline, so that "never arrived" is not said of a call that was merely forgotten. */
const KEEP_PAST_DEADLINE = 30_000;

/** The receiving side of calls. */
export class CallServer {
  readonly #context: Context;
  readonly #executor: Executor;
  readonly #admission: Admission;
  readonly #availability: Availability;
  /** By caller's address, then by the call's number. */
  readonly #calls = new Map<string, Map<number, CallJob | Tombstone>>();
  readonly #ticker = new Ticker(100, (now) => this.#tick(now));

  constructor(context: Context, executor: Executor, admission: Admission, availability: Availability) {
    this.#context = context;
    this.#executor = executor;
    this.#admission = admission;
    this.#availability = availability;
    const { peers } = context;
    peers.on("task_request", (frame, body, from) => this.#receive(frame, body, from));
    peers.on("query", (frame, _, from) => this.#answerQuery(frame, from));
    peers.on("cancel", ({ n }, _, from) => {
      const call = this.#calls.get(from.address)?.get(n);
      if (call instanceof CallJob) executor.abort(call, new ReachError("CANCELLED", "The caller stopped waiting."));
      this.#calls.get(from.address)?.delete(n);
    });
    peers.on("forget", ({ calls }, _, from) => {
      const known = this.#calls.get(from.address);
      for (const n of calls) known?.delete(n);
    });
    peers.on("ping", ({ n }, _, from) => {
      const [load, error] = [executor.load, availability.refusal()?.toJSON()];
      if (error) peers.send(from.address, { v: 1, type: "error", n, load, error });
      else peers.send(from.address, { v: 1, type: "task_result", n, load }, String(load));
    });
  }

  /** Whether some caller has yet to confirm a reply. */
  get unconfirmed(): boolean {
    return [...this.#calls.values()].some((calls) => [...calls.values()].some((call) => call instanceof CallJob));
  }

  close(): void {
    this.#ticker.stop();
  }

  #callsOf(from: Sender): Map<number, CallJob | Tombstone> {
    let calls = this.#calls.get(from.address);
    if (!calls) {
      calls = new Map();
      this.#calls.set(from.address, calls);
      this.#ticker.wake();
    }
    return calls;
  }

  #receive(request: FrameOf<"task_request">, body: string, from: Sender): void {
    const calls = this.#callsOf(from);
    if (calls.has(request.n)) return;
    const { work } = request;
    const offer =
      impersonation(work.source_agent, from) ??
      this.#availability.refusal() ??
      this.#admission.check(work, request.offer ?? work.capability);
    if (offer instanceof ReachError) return this.#bury(request, from, offer);
    const job = new CallJob(this.#context, this.#executor, offer, request, body, from.address);
    calls.set(request.n, job);
    this.#executor.admit(job);
  }

  #answerQuery(query: FrameOf<"query">, from: Sender): void {
    const call = this.#callsOf(from).get(query.n);
    if (call instanceof CallJob) call.resend(query.chunks);
    else if (call) this.#context.peers.sendEncoded(from.address, call.reply);
    else {
      const detail = `The call never reached ${this.#context.self.agent_id}.`;
      this.#bury(query, from, new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true }));
    }
  }

  #bury({ n, remaining_ms }: FrameOf<"task_request" | "query">, from: Sender, error: ReachError): void {
    const reply = encodeFrame({ v: 1, type: "error", n, load: this.#executor.load, error: error.toJSON() });
    this.#callsOf(from).set(n, { deadline: performance.now() + remaining_ms, reply });
    this.#context.peers.sendEncoded(from.address, reply);
  }

  #tick(now: number): boolean {
    for (const [address, calls] of this.#calls) {
      for (const [n, call] of calls) {
        if (now > call.deadline + KEEP_PAST_DEADLINE) calls.delete(n);
        else if (call instanceof CallJob) call.acknowledge();
      }
      if (calls.size === 0) this.#calls.delete(address);
      else this.#calls.set(address, young(calls));
    }
    return this.#calls.size > 0;
  }
}

/** The broker vouches for the sender. Only gateways and operators may name someone else as the source. */
function impersonation(source: string, from: Sender): ReachError | undefined {
  if (source === from.agent_id || ["gateway", "operator"].includes(roleOf(from.agent_id))) return undefined;
  return new ReachError(
    "FORBIDDEN",
    `${from.agent_id} cannot send work as ${source}. Use that agent's own credentials.`,
  );
}
