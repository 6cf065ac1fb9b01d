import type { Ticket } from "../broker/ticket.js";
import { type AgentSpec, type Capability, type Card, poolOf, poolOfOne } from "../protocol/card.js";
import { ReachError } from "../protocol/errors.js";
import { CallServer } from "./calls/call-server.js";
import type { Context } from "./context.js";
import { Admission } from "./execution/admission.js";
import { Availability } from "./execution/availability.js";
import { Executor } from "./execution/executor.js";
import type { Job, Outcome } from "./execution/job.js";
import { askKeeper } from "./keeper/ask.js";
import { Keeper, type KeeperHandle } from "./keeper/keeper.js";
import { startThreadedKeeper } from "./keeper/threaded.js";
import type { Link } from "./links/link.js";
import { Presence } from "./routing/presence.js";
import { answerQueries } from "./tasks/recovery.js";
import type { TaskServices } from "./tasks/services.js";
import { TaskJob } from "./tasks/task-job.js";
import { TaskWorker } from "./tasks/worker.js";
import { waitUntil } from "./wait-until.js";

export interface AgentOptions {
  /** The id may end in `:*`, which leaves the instance open. */
  spec: AgentSpec;
  link: Link;
  /** The handlers run in this process and may block it, so the keeper gets a thread. */
  embedded?: boolean;
}

/** Time for a predecessor that has just been told to stop to notice. */
const SUCCESSION_PATIENCE = 1000;
const SETTLE_PATIENCE = 4000;

/** The half of a sidecar that takes work for its agent. */
export class Agent {
  readonly executor: Executor;
  readonly #context: Context;
  readonly #link: Link;
  readonly #keeper: KeeperHandle;
  readonly #admission: Admission;
  readonly #availability: Availability;
  readonly #calls: CallServer;
  readonly #worker: TaskWorker;
  #presence: Presence | undefined;

  private constructor(
    context: Context,
    services: TaskServices,
    options: AgentOptions,
    card: Card,
    keeper: KeeperHandle,
    up: boolean,
  ) {
    const { link, embedded = false } = options;
    const admission = new Admission(card, context.directory);
    const { resumes, run } = context.observer.around(link);
    const executor = new Executor(card, {
      resumes,
      run: (job) => {
        if (!job.durable) this.#worker.leases.settle();
        return run(job);
      },
    });
    context.observer.watch(executor);
    this.executor = executor;
    this.#context = context;
    this.#link = link;
    this.#keeper = keeper;
    this.#admission = admission;
    this.#availability = new Availability(context, card, link, up);
    this.#calls = new CallServer(context, executor, admission, this.#availability);
    this.#worker = new TaskWorker(context, services, { executor, admission, keeper, pools: poolsOf(card), embedded });
    executor.listeners.push((job, outcome) => this.#afterRun(job, outcome));
    answerQueries(context, link);
  }

  static async start(context: Context, services: TaskServices, ticket: Ticket, options: AgentOptions): Promise<Agent> {
    const { self, settings, broker, directory, log, clock } = context;
    const spec = { ...options.spec, agent_id: self.agent_id };
    const card: Card = { v: 1, ...spec, incarnation: self.incarnation, started_at: clock.now(), pool: poolOf(spec) };
    const [up] = await Promise.all([options.link.probe?.().catch(() => false) ?? true, refuseSecondCopy(context)]);
    const config = { self, pools: poolsOf(card), heartbeat: settings.heartbeat, lease: settings.lease };
    const keeper = options.embedded ? await startThreadedKeeper(ticket, config) : new Keeper(broker, config);
    const agent = new Agent(context, services, options, card, keeper, up);
    try {
      const announced = { ...card, status: agent.#availability.status };
      [agent.#presence] = await Promise.all([
        Presence.start({ broker, directory, card: announced, settings, log }),
        agent.#worker.puller.survey(),
      ]);
    } catch (error) {
      await agent.stop(0);
      throw error;
    }
    agent.#availability.onChange = () => agent.#applyAvailability();
    agent.#applyAvailability();
    return agent;
  }

  get reachable(): boolean {
    return this.#availability.refusal() === undefined;
  }

  offer(capabilities: Capability[]): void {
    this.#admission.offer(capabilities);
    this.#presence?.change({ capabilities });
  }

  /** Takes nothing new, finishes or hands back what it holds, and leaves the index. */
  async stop(grace: number): Promise<void> {
    const { executor } = this;
    this.#availability.stop();
    await this.#worker.puller.enable(false);
    this.#handBack();
    await waitUntil(() => executor.load === 0, grace);
    for (const job of [...executor.held, ...executor.waiting]) this.#interrupt(job);
    await waitUntil(() => this.#worker.unsettled === 0, this.#context.broker.connected ? SETTLE_PATIENCE : 0);
    await Promise.all([this.#presence?.leave(), waitUntil(() => !this.#calls.unconfirmed, 250)]);
    for (const part of [executor, this.#calls, this.#worker]) part.close();
    this.#keeper.close();
    await this.#link.close?.();
  }

  #applyAvailability(): void {
    const { status, takesWork, resting, stopping } = this.#availability;
    this.#presence?.setStatus(status);
    this.#keeper.update({ working: takesWork, stopping });
    void this.#worker.puller.enable(takesWork && !resting);
    this.#handBack();
  }

  /** If the agent can take no work, what has not started goes elsewhere and loses no attempt. */
  #handBack(): void {
    const refusal = this.#availability.refusal();
    if (refusal) for (const job of this.executor.waiting) if (job.startedAt === 0) this.executor.abort(job, refusal);
  }

  #interrupt(job: Job): void {
    const stopped = `${this.#context.self.agent_id} was stopped before it had finished`;
    const unknown = new ReachError("OUTCOME_UNKNOWN", `${stopped}, and no one can say how the work ended.`);
    // Its question is stored, and the answer will find another instance.
    if (job instanceof TaskJob && job.startedAt > 0 && (job.phase === "paused" || job.phase === "waiting"))
      job.drop(unknown);
    else if (job.startedAt === 0) this.executor.abort(job, this.#availability.refusal() ?? unknown);
    else this.executor.abort(job, job.offer.idempotent ? new ReachError("PREEMPTED", `${stopped}.`) : unknown);
  }

  #afterRun(job: Job, outcome: Outcome): void {
    this.#availability.observe(outcome);
    const failed = outcome instanceof ReachError;
    // A call that its caller gave up on at the deadline has timed out too.
    const timedOut = failed && (outcome.code === "TIMEOUT" || (job.endedAt ?? 0) >= job.deadline - 50);
    if (!failed || timedOut) this.#presence?.recordRun(job.capability, (job.endedAt ?? 0) - job.startedAt);
    if (failed)
      job.log[outcome.code === "CANCELLED" ? "debug" : "warn"](
        { attempt: job.attempt, error: outcome.toJSON() },
        "Work failed",
      );
    else if (this.#context.log.levelVal <= 20) job.log.debug({ attempt: job.attempt }, "Work completed");
  }
}

const poolsOf = (card: Card): [string, string] => [card.pool, poolOfOne(card.agent_id)];

async function refuseSecondCopy(context: Context): Promise<void> {
  const { agent_id } = context.self;
  const alone = async () => (await askKeeper(context, { agent_id }, {}, 500))?.stopping !== false;
  if (await waitUntil(alone, SUCCESSION_PATIENCE)) return;
  const detail = `Another process is already running as ${agent_id}. Stop it, or give this one another instance name.`;
  throw new ReachError("CONFLICT", detail);
}
