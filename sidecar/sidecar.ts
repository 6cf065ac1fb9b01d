import { setMaxListeners } from "node:events";
import { Blobs } from "../broker/blobs.js";
import { BrokerClock } from "../broker/clock.js";
import { Broker } from "../broker/connection.js";
import { createLog, type Logger } from "../broker/log.js";
import { readSettings } from "../broker/provision.js";
import { randomId } from "../broker/random-id.js";
import { patiently } from "../broker/stream-reader.js";
import { TaskStore } from "../broker/task-store.js";
import { type MeshLocation, obtainTicket, type Ticket } from "../broker/ticket.js";
import type { Capability } from "../protocol/card.js";
import { ReachError } from "../protocol/errors.js";
import { instanceOf, roleOf } from "../protocol/names.js";
import type { WorkOptions } from "../protocol/options.js";
import type { Payload } from "../protocol/payload.js";
import type { Settings } from "../protocol/settings.js";
import { addressOf, type Member } from "../protocol/subjects.js";
import { Agent, type AgentOptions } from "./agent.js";
import { Caller } from "./calls/caller.js";
import { callAsTask } from "./calls/keyed-call.js";
import { Chores } from "./chores.js";
import type { Context } from "./context.js";
import { Ledger } from "./ledger.js";
import type { Attempt } from "./links/link.js";
import type { Insights } from "./observe/insights.js";
import { Observer } from "./observe/observer.js";
import { outsideAnySpan } from "./observe/spans.js";
import { Peers } from "./peers.js";
import type { BroadcastOutcome, CallResult, Origin } from "./requests.js";
import { Directory } from "./routing/directory.js";
import { Router } from "./routing/router.js";
import { keepSchedules } from "./schedules/keep.js";
import { TaskServices } from "./tasks/services.js";
import { Tasks } from "./tasks/tasks.js";
import { waitUntil } from "./wait-until.js";
import { WorkFactory } from "./work.js";
import { Runs } from "./workflows/runs.js";

export interface SidecarOptions {
  location?: MeshLocation;
  agent?: AgentOptions;
  /** For a sidecar with no agent, the default is `operator`. A `peer` has an agent, which stands for another mesh. */
  role?: "gateway" | "operator" | "peer";
  /** False for a process that will not stay long enough to share the mesh's chores. */
  chores?: boolean;
  logLevel?: string;
}

/** Under the 30 s that Kubernetes allows by default. */
export const DEFAULT_GRACE = 25_000;
const CLOCK_SYNC_EVERY = 60_000;
const NO_OPTIONS: WorkOptions = {};
const NO_ORIGIN: Origin = {};

const needsStoring = (options: WorkOptions) =>
  options.idempotency_key !== undefined || options.delay || options.callback;

/** One member of the mesh. The SDK embeds it and the binary runs it; every API and link is an adapter around it. */
export class Sidecar {
  readonly id: string;
  readonly member: Member;
  readonly log: Logger;
  readonly broker: Broker;
  readonly settings: Settings;
  readonly clock: BrokerClock;
  readonly directory: Directory;
  readonly router: Router;
  readonly tasks: Tasks;
  readonly runs: Runs;
  readonly context: Context;

  readonly #closed = new AbortController();
  readonly #factory: WorkFactory;
  readonly #caller: Caller;
  readonly #chores: Chores;
  readonly #services: TaskServices;
  readonly #stopSteps: (() => unknown)[] = [];
  readonly #clockTimer: NodeJS.Timeout;
  #agent: Agent | undefined;
  #insights: Promise<Insights> | undefined;
  #closing: Promise<void> | undefined;

  private constructor(base: Pick<Context, "self" | "log" | "broker" | "settings" | "clock" | "directory">) {
    const { self, log, broker, clock, directory } = base;
    const address = addressOf(self);
    this.id = self.agent_id;
    this.member = self;
    this.log = log;
    this.broker = broker;
    this.settings = base.settings;
    this.clock = clock;
    this.directory = directory;
    this.router = new Router(directory);
    setMaxListeners(0, this.#closed.signal);
    const parts = {
      ...base,
      address,
      router: this.router,
      blobs: new Blobs(broker),
      store: new TaskStore(broker, clock),
      ledger: new Ledger(base),
      peers: new Peers(broker, self, address, log),
      closed: this.#closed.signal,
    };
    this.context = { ...parts, observer: new Observer(parts) };
    this.#factory = new WorkFactory(this.context);
    this.#caller = new Caller(this.context, this.#factory);
    this.#chores = new Chores(this.context);
    this.#services = new TaskServices(this.context, this.#chores);
    this.runs = new Runs({
      context: this.context,
      chores: this.#chores,
      factory: this.#factory,
      services: this.#services,
      tasks: () => this.tasks,
    });
    this.tasks = new Tasks(this.context, this.#factory, this.#services.submissions, this.#services.watch, this.runs);
    keepSchedules(this, this.#chores, this.#services.sweep);
    this.#clockTimer = setInterval(() => clock.sync().catch(() => undefined), CLOCK_SYNC_EVERY);
  }

  /** Resolves once it can send and, with an agent, be reached. */
  static start(options: SidecarOptions = {}): Promise<Sidecar> {
    return outsideAnySpan(() => Sidecar.#start(options));
  }

  static async #start(options: SidecarOptions): Promise<Sidecar> {
    const { location = {}, agent, role = "operator" } = options;
    const agentId = agent?.spec.agent_id;
    const applicant = agentId && role !== "peer" ? { agentId } : { role, name: agentId && instanceOf(agentId) };
    const ticket = await obtainTicket(location, applicant);
    const log = createLog({ agent_id: ticket.id }, options.logLevel);
    const broker = await Broker.connect(ticket);
    broker.on("trouble", (error) => log.warn({ err: error }, "Trouble on the connection to NATS"));
    broker.on("disconnect", () => log.warn("Lost the connection to NATS; reconnecting"));
    broker.on("reconnect", () => log.info("Reconnected to NATS"));
    let sidecar: Sidecar | undefined;
    try {
      const self = { agent_id: ticket.id, incarnation: randomId(12) };
      const clock = new BrokerClock(broker);
      const settings = await patiently(broker, () => readSettings(broker));
      const [directory] = await Promise.all([
        Directory.open({ broker, self, settings, log }),
        patiently(broker, () => clock.sync()),
      ]);
      sidecar = new Sidecar({ self, log, broker, settings, clock, directory });
      await sidecar.#join(ticket, options);
      return sidecar;
    } catch (error) {
      await (sidecar ? sidecar.close(0) : broker.close());
      throw error;
    }
  }

  get ready(): boolean {
    return this.broker.connected && !this.#closing && (this.#agent?.reachable ?? true);
  }

  /** Replaces the agent's capabilities. Its pool and the work in hand stay as they are. */
  offer(capabilities: Capability[]): void {
    this.#agent?.offer(capabilities);
  }

  /** The work in hand that a request names as its parent. */
  held(messageId: string): Attempt {
    const job = this.#agent?.executor.held.find((one) => one.messageId === messageId);
    if (job) return job;
    const detail = `This sidecar holds no work "${messageId}", so nothing can be nested in it. Name the message_id of work in progress, or none.`;
    throw new ReachError("FORBIDDEN", detail);
  }

  call(capability: string, input: Payload, options = NO_OPTIONS, origin = NO_ORIGIN): Promise<CallResult> {
    if (needsStoring(options)) {
      return callAsTask(this.tasks, capability, input, options, origin, this.settings.timeout);
    }
    try {
      return this.#caller.call(this.#factory.create(capability, options, origin), input, options, origin);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async broadcast(
    capability: string,
    input: Payload,
    options = NO_OPTIONS,
    origin = NO_ORIGIN,
  ): Promise<BroadcastOutcome[]> {
    if (needsStoring(options)) {
      throw new ReachError(
        "INVALID_INPUT",
        "A broadcast stores nothing, so it takes no idempotency_key, delay or callback.",
      );
    }
    return this.#caller.broadcast(this.#factory.create(capability, options, origin), input, options, origin);
  }

  ping(agentId: string): Promise<{ agent: string; ms: number; load: number }> {
    return this.#caller.ping(agentId);
  }

  /** Journeys, costs and statistics. */
  insights(): Promise<Insights> {
    const { context, tasks } = this;
    this.#insights ??= import("./observe/insights.js").then(
      ({ Insights }) => new Insights(context, tasks.listing.index),
    );
    return this.#insights;
  }

  /** Adds a step to the shutdown. It runs once the agent's work has finished, while requests can still be sent. */
  onStop(step: () => unknown): void {
    this.#stopSteps.push(step);
  }

  /** Stops gracefully. Running work gets `grace` milliseconds to finish. */
  close(grace = DEFAULT_GRACE): Promise<void> {
    this.#closing ??= this.#stop(grace);
    return this.#closing;
  }

  async #join(ticket: Ticket, { agent, chores = true }: SidecarOptions): Promise<void> {
    if (agent) this.#agent = await Agent.start(this.context, this.#services, ticket, agent);
    if (chores) await Promise.all([this.#chores.start(), this.#services.sweep.start()]);
    if (roleOf(this.id) === "gateway") (await this.insights()).serve();
    // The subscriptions must have reached the broker before anyone is told that this member is there.
    await this.broker.nc.flush();
  }

  async #stop(grace: number): Promise<void> {
    const { store, peers } = this.context;
    this.#services.sweep.stop();
    let choresDone = false;
    void this.#chores.stop().finally(() => {
      choresDone = true;
    });
    await this.#agent?.stop(grace);
    for (const result of await Promise.allSettled(this.#stopSteps.map(async (step) => step()))) {
      if (result.status === "rejected") this.log.warn({ err: result.reason }, "A step of the shutdown failed");
    }
    await waitUntil(() => choresDone && store.writer.idle, this.broker.connected ? 1000 : 0);
    const reason = new ReachError("CANCELLED", "This connection to the mesh has been closed. Tasks go on without it.");
    this.#closed.abort(reason);
    this.#caller.close(reason);
    clearInterval(this.#clockTimer);
    this.router.close();
    this.directory.close();
    peers.flush();
    await this.context.observer.close();
    await this.broker.close();
  }
}
