import { setTimeout as sleep } from "node:timers/promises";
import type { Card } from "../../protocol/card.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { isPeer } from "../../protocol/names.js";
import { DEFAULT_TENANT, onwardRoutingSchema, type WorkOptions } from "../../protocol/options.js";
import { isBlob, Payload } from "../../protocol/payload.js";
import { explainFinal, retryDelay, spendsNoAttempt } from "../../protocol/retry.js";
import { addUsage, type Usage } from "../../protocol/usage.js";
import type { Context } from "../context.js";
import type { CallNote } from "../observe/call-log.js";
import type { CallResult, Origin } from "../requests.js";
import type { Route, RouteRequest } from "../routing/router.js";
import { parentOf } from "../work.js";
import { ChunkRelay } from "./chunk-relay.js";
import type { Exchange, Exchanges, Reply } from "./exchanges.js";
import type { RetryBudget } from "./retry-budget.js";

/** When every candidate has turned the call away, go round again after each of these. A restart takes about as long. */
const PAUSES_BETWEEN_ROUNDS = [100, 300, 900];
const RECONNECT_PATIENCE = 5000;

const notAnswering = ({ agent_id }: Card): ReachError =>
  new ReachError(
    "AGENT_UNAVAILABLE",
    `The agent ${agent_id} does not answer. Start it, or another with this capability.`,
    {
      notStarted: true,
    },
  );

const cancelled = (): ReachError => new ReachError("CANCELLED", "The caller stopped waiting.");

/** One call at its sender, across every agent that it is tried on. */
export class Call {
  readonly #context: Context;
  readonly #exchanges: Exchanges;
  readonly #budget: RetryBudget;
  readonly #work: Work;
  readonly #options: WorkOptions;
  readonly #origin: Origin;
  readonly #chunks: ChunkRelay | undefined;
  readonly #request: RouteRequest;
  readonly #startedAt = performance.now();
  #deadline: number;
  #attempt = 1;
  #mayHaveRun = false;
  #rounds = 0;
  #tried: Set<string> | undefined;
  #failure: ReachError | undefined;
  #usage: Usage | undefined;
  #exchange: Exchange | undefined;
  #stopped: ReachError | undefined;
  #wake: AbortController | undefined;
  #delivering: Promise<void> | undefined;
  #deliveries = 0;
  #note: CallNote | undefined;

  constructor(
    context: Context,
    exchanges: Exchanges,
    budget: RetryBudget,
    work: Work,
    input: Payload,
    options: WorkOptions,
    origin: Origin,
  ) {
    this.#context = context;
    this.#exchanges = exchanges;
    this.#budget = budget;
    this.#work = work;
    this.#options = options;
    this.#origin = origin;
    this.#chunks = origin.onChunk && new ChunkRelay(origin);
    const { capability, source_agent: caller, tenant = DEFAULT_TENANT } = work;
    this.#request = { capability, options, caller, tenant, input, exclude: undefined };
    this.#deadline = Math.min(this.#startedAt + (options.timeout ?? Infinity), parentOf(origin)?.deadline ?? Infinity);
  }

  /** With `only`, as for a broadcast, no other agent is tried. Nested work must pass its `admission` first. */
  async run(only?: Route, admission?: Promise<void>): Promise<CallResult> {
    const { router, blobs, observer } = this.#context;
    observer.spans.sending(this.#work, "call");
    if (this.#work.sampled) observer.calls.changed(this.#noted());
    const unwatch = this.#watchForStop();
    let packed = "";
    let offer: string | undefined;
    let failure: ReachError | undefined;
    this.#budget.deposit();
    try {
      if (admission) await admission;
      for (;;) {
        const route = only ?? (this.#failure ? undefined : router.forCall(this.#request)) ?? (await this.#search());
        offer = route.capability.name;
        if (packed === "") {
          this.#limitTime(route);
          const packing = blobs.pack(this.#request.input);
          packed = typeof packing === "string" ? packing : await packing;
        }
        const probe = router.vet(route.card);
        if (probe && !(await probe)) {
          await this.#recover(route, notAnswering(route.card), performance.now(), only !== undefined);
          continue;
        }
        const sentAt = performance.now();
        this.#note?.sent(route, this.#attempt, sentAt, this.#deadline);
        const reply = await this.#send(route, packed, sentAt);
        const { outcome, usage, waited = 0 } = reply;
        const ms = Math.max(0, performance.now() - sentAt - waited);
        router.settled(route.card, verdictOn(reply), ms, reply.load, route.capability.name);
        if (usage) this.#usage = addUsage(this.#usage, usage);
        if (this.#delivering) await this.#delivering;
        if (typeof outcome !== "string") await this.#recover(route, outcome, sentAt, only !== undefined);
        else return this.#result(route.card, isBlob(outcome) ? await this.#fetch(outcome) : Payload.fromLine(outcome));
      }
    } catch (thrown) {
      failure = this.#final(ReachError.from(thrown));
      failure.traceId = this.#work.trace_id;
      this.#noted();
      throw failure;
    } finally {
      unwatch?.();
      blobs.discard(packed);
      observer.callEnded(this.#work, offer, performance.now() - this.#startedAt, this.#note, failure, this.#usage);
    }
  }

  #noted(): CallNote {
    this.#note ??= this.#context.observer.calls.note(this.#work, this.#startedAt, this.#options.timeout);
    return this.#note;
  }

  #watchForStop(): (() => void) | undefined {
    const { signal } = this.#origin;
    const parent = parentOf(this.#origin);
    if (!signal && !parent) return undefined;
    const onSignal = () => this.#stop(cancelled());
    const onParent = (reason: ReachError) => this.#stop(new ReachError(reason.code, reason.message));
    if (signal?.aborted) onSignal();
    signal?.addEventListener("abort", onSignal);
    parent?.onAbort(onParent);
    return () => {
      signal?.removeEventListener("abort", onSignal);
      parent?.offAbort(onParent);
    };
  }

  #stop(reason: ReachError): void {
    this.#stopped ??= reason;
    this.#wake?.abort();
    if (this.#exchange) this.#exchanges.abandon(this.#exchange, reason);
  }

  #limitTime({ card, capability }: Route): void {
    if (this.#options.timeout !== undefined) return;
    const { ms } = this.#context.directory.timeoutFor(card.pool, capability);
    this.#deadline = Math.min(this.#deadline, this.#startedAt + ms);
  }

  #send({ card, capability }: Route, packed: string, now: number): Promise<Reply> {
    if (this.#stopped) throw this.#stopped;
    if (this.#context.closed.aborted) throw this.#context.closed.reason;
    const work = this.#work;
    const exchange = this.#exchanges.open(card, now, this.#deadline);
    const delivery = ++this.#deliveries;
    if (this.#chunks) exchange.onChunk = (chunk) => this.#deliver(chunk, delivery);
    this.#exchange = exchange;
    this.#context.router.sent(card);
    this.#exchanges.send(
      exchange,
      {
        v: 1,
        type: "task_request",
        n: exchange.n,
        work,
        offer: capability.name === work.capability ? undefined : capability.name,
        attempt: this.#attempt,
        remaining_ms: Math.ceil(this.#deadline - now),
        stream: this.#chunks ? true : undefined,
        routing: isPeer(card.agent_id) ? onwardRoutingSchema.parse(this.#options) : undefined,
      },
      packed,
    );
    return exchange.reply;
  }

  #deliver(packed: string, delivery: number): void {
    this.#delivering = (this.#delivering ?? Promise.resolve()).then(async () =>
      this.#chunks?.pass(await this.#fetch(packed), delivery),
    );
    this.#delivering.catch((error: unknown) => this.#stop(ReachError.from(error)));
  }

  async #fetch(packed: string): Promise<Payload> {
    const payload = await this.#context.blobs.unpack(packed);
    this.#context.blobs.discard(packed);
    return payload;
  }

  #result(card: Card, result: Payload): CallResult {
    this.#chunks?.heardFrom(this.#deliveries);
    const { message_id: messageId, trace_id: traceId, sampled } = this.#work;
    return { result, agent: card.agent_id, messageId, traceId, sampled, usage: this.#usage };
  }

  /** Returns if the call should go again. */
  async #recover(route: Route, error: ReachError, sentAt: number, onlyHere: boolean): Promise<void> {
    const { card, capability } = route;
    this.#noted().failed(route, this.#attempt, sentAt, this.#deadline, error);
    const info = error.toJSON();
    if (this.#stopped || performance.now() >= this.#deadline) throw this.#stopped ?? error;
    this.#failure = error;
    this.#mayHaveRun ||= !error.notStarted;
    this.#tried ??= new Set();
    this.#tried.add(card.incarnation);
    if (spendsNoAttempt(info)) {
      if (onlyHere) throw error;
      return;
    }
    const terms = { ...this.#options, idempotent: capability.idempotent };
    const delay = retryDelay(info, terms, this.#attempt - 1);
    const now = performance.now();
    if (delay === undefined || now + delay >= this.#deadline || !this.#budget.withdraw(now)) {
      throw ReachError.fromInfo(explainFinal(info, terms));
    }
    const { trace_id, message_id } = this.#work;
    this.#context.log.warn({ trace_id, message_id, agent: card.agent_id, error: info }, "Retrying a call");
    this.#attempt++;
    await this.#pause(delay);
  }

  /** Finds an agent that has not been tried or, failing that, one to try again. */
  async #search(): Promise<Route> {
    const { router } = this.#context;
    const tried = this.#tried;
    const untried = { ...this.#request, exclude: tried && ((card: Card) => tried.has(card.incarnation)) };
    for (;;) {
      await this.#awaitConnection();
      const route = router.forCall(untried);
      if (route) return route;
      const failure = this.#failure;
      // A refusal that says when to come back is the caller's to act on.
      const full = failure?.code === "BUSY" && failure.retryAfterMs !== undefined;
      if (!full) await router.discover(untried);
      const found = router.forCall(untried);
      if (found) return found;
      if (!failure) throw router.refusal(this.#request);
      if (failure.notStarted) {
        const pause = full ? undefined : PAUSES_BETWEEN_ROUNDS[this.#rounds++];
        if (pause === undefined || performance.now() + pause >= this.#deadline) throw failure;
        await this.#pause(pause);
      }
      const again = router.forCall(untried) ?? router.forCall(this.#request);
      if (again) return again;
      if (!failure.notStarted) throw failure;
    }
  }

  /** A refusal of a retry does not undo the attempts before it. */
  #final(failure: ReachError): ReachError {
    const misleads = this.#mayHaveRun && failure.notStarted;
    return misleads ? ReachError.fromInfo({ ...failure.toJSON(), not_started: false }) : failure;
  }

  async #awaitConnection(): Promise<void> {
    const giveUpAt = Math.min(this.#deadline, performance.now() + RECONNECT_PATIENCE);
    while (!this.#context.broker.connected) {
      if (this.#context.closed.aborted) throw this.#context.closed.reason;
      if (performance.now() >= giveUpAt) {
        const detail = "This sidecar has lost its connection to NATS and is reconnecting. Check that the broker is up.";
        throw new ReachError("BROKER_UNAVAILABLE", detail, { notStarted: true });
      }
      await this.#pause(50);
    }
  }

  async #pause(ms: number): Promise<void> {
    this.#wake ??= new AbortController();
    if (!this.#stopped) await sleep(ms, undefined, { signal: this.#wake.signal }).catch(() => undefined);
    if (this.#stopped) throw this.#stopped;
  }
}

/** What a reply says about the agent's health. The caller's own mistakes and choices say nothing. */
function verdictOn({ outcome, load }: Reply): "ok" | "failed" | "refused" | "unreachable" | "neutral" {
  if (typeof outcome === "string") return "ok";
  if (outcome.code === "OUTCOME_UNKNOWN") return load === undefined ? "unreachable" : "failed";
  if (outcome.notStarted) return load === undefined ? "unreachable" : "refused";
  if (outcome.code === "PREEMPTED") return "refused";
  return outcome.retryable ? "failed" : "neutral";
}
