import type { Card } from "../../protocol/card.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { DEFAULT_TENANT, type WorkOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import type { Context } from "../context.js";
import type { BroadcastOutcome, CallResult, Origin } from "../requests.js";
import type { Route } from "../routing/router.js";
import { parentOf, type WorkFactory } from "../work.js";
import { Call } from "./call.js";
import { Exchanges } from "./exchanges.js";
import { RetryBudget } from "./retry-budget.js";

const PING_TIMEOUT = 900;

/** The sending side of calls: to one agent, to all that match, or a ping. */
export class Caller {
  readonly #context: Context;
  readonly #factory: WorkFactory;
  readonly #exchanges: Exchanges;
  readonly #budget = new RetryBudget();

  constructor(context: Context, factory: WorkFactory) {
    this.#context = context;
    this.#factory = factory;
    this.#exchanges = new Exchanges(context);
    context.router.probe = (card) =>
      this.#ping(card).then(
        () => true,
        () => false,
      );
  }

  call(work: Work, input: Payload, options: WorkOptions, origin: Origin, only?: Route): Promise<CallResult> {
    const call = new Call(this.#context, this.#exchanges, this.#budget, work, input, options, origin);
    const parent = parentOf(origin);
    if (!parent) return call.run(only);
    return call.run(only, this.#factory.admitNested(work)).finally(parent.lendSlot());
  }

  async broadcast(work: Work, input: Payload, options: WorkOptions, origin: Origin): Promise<BroadcastOutcome[]> {
    const { router } = this.#context;
    const { capability, source_agent: caller, tenant = DEFAULT_TENANT } = work;
    const request = { capability, options, caller, tenant, input };
    await router.discoverAll(request);
    const routes = router.all(request);
    if (routes.length === 0) throw router.refusal(request);
    const trace = { traceId: work.trace_id, spanId: work.parent_span_id, sampled: work.recorded };
    const shared = { ...origin, onChunk: undefined, trace };
    return Promise.all(
      routes.map((route) => {
        const agent = route.card.agent_id;
        const own = {
          ...this.#factory.create(capability, options, shared),
          sampled: work.sampled,
          budgets: work.budgets,
        };
        return this.call(own, input, options, shared, route).then(
          ({ result }) => ({ agent, result }),
          (error: unknown) => ({ agent, error: ReachError.from(error).toJSON() }),
        );
      }),
    );
  }

  async ping(agentId: string): Promise<{ agent: string; ms: number; load: number }> {
    const card = this.#context.directory.card(agentId);
    if (!card)
      throw new ReachError("NO_CANDIDATE", `No agent "${agentId}" is online. \`agent-reach agents\` lists them.`);
    const startedAt = performance.now();
    const load = await this.#ping(card);
    return { agent: agentId, ms: performance.now() - startedAt, load };
  }

  close(reason: ReachError): void {
    this.#exchanges.close(reason);
  }

  async #ping(card: Card): Promise<number> {
    const now = performance.now();
    const exchange = this.#exchanges.open(card, now, now + PING_TIMEOUT);
    this.#exchanges.send(exchange, { v: 1, type: "ping", n: exchange.n });
    const { outcome, load = 0 } = await exchange.reply;
    if (typeof outcome === "string") return load;
    throw outcome.code === "TIMEOUT" ? new ReachError("TIMEOUT", `${card.agent_id} did not answer a ping.`) : outcome;
  }
}
