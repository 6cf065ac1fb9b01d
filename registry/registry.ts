import type { Msg, Subscription } from "@nats-io/transport-node";
import { BrokerClock } from "../broker/clock.js";
import { Broker } from "../broker/connection.js";
import { provision } from "../broker/layout.js";
import { createLog, type Logger } from "../broker/log.js";
import { type MeshLocation, obtainTicket } from "../broker/ticket.js";
import { ReachError } from "../protocol/errors.js";
import { stringifyJson } from "../protocol/json.js";
import { Payload } from "../protocol/payload.js";
import type { Settings, SettingsText } from "../protocol/settings.js";
import { ANY_ADDRESS, type Member, senderOf, subjects } from "../protocol/subjects.js";
import { cleanTasks } from "./cleaner.js";
import { IndexStore } from "./index-store.js";
import { Membership } from "./membership.js";

/** Registries share requests through this queue group. Each of them hears every heartbeat. */
const QUEUE = "registry";
const HOUR = 3_600_000;

export interface RegistryOptions {
  location?: MeshLocation;
  settings?: SettingsText;
  logLevel?: string;
}

/** The only writer of the index. It is never on the path of a call or a task. */
export class Registry {
  readonly settings: Settings;
  readonly #broker: Broker;
  readonly #log: Logger;
  readonly #clock: BrokerClock;
  readonly #store: IndexStore;
  readonly #subscriptions: Subscription[] = [];
  readonly #timers: NodeJS.Timeout[] = [];
  readonly #inProgress = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  private constructor(broker: Broker, settings: Settings, log: Logger) {
    this.settings = settings;
    this.#broker = broker;
    this.#log = log;
    this.#clock = new BrokerClock(broker);
    this.#store = new IndexStore(broker, settings.unhealthy_after);
  }

  static async start(options: RegistryOptions = {}): Promise<Registry> {
    const ticket = await obtainTicket(options.location ?? {}, { role: "registry" });
    const log = createLog({ member: ticket.id }, options.logLevel);
    const broker = await Broker.connect(ticket);
    broker.on("trouble", (error) => log.warn({ err: error }, "A message could not be handled"));
    let registry: Registry | undefined;
    try {
      registry = new Registry(broker, await provision(broker, options.settings), log);
      await registry.#run();
      return registry;
    } catch (error) {
      await (registry ?? broker).close();
      throw error;
    }
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    for (const timer of this.#timers) clearInterval(timer);
    for (const subscription of this.#subscriptions) subscription.unsubscribe();
    if (this.#broker.connected) await Promise.all(this.#inProgress);
    this.#store.close();
    await this.#broker.close();
  }

  async #run(): Promise<void> {
    const [broker, store, clock, log, settings] = [this.#broker, this.#store, this.#clock, this.#log, this.settings];
    await Promise.all([store.sync(), clock.sync()]);
    const membership = new Membership({ broker, store, settings, clock, log });
    const heartbeats = subjects.registry("heartbeat", ANY_ADDRESS);
    this.#subscriptions.push(broker.listen(heartbeats, ({ subject }) => membership.heartbeat(senderOf(subject))));
    this.#serve(subjects.registry("ping", ANY_ADDRESS), () => undefined);
    this.#serve(subjects.registry("register", ANY_ADDRESS), (sender, body) => membership.register(sender, body));
    this.#serve(subjects.registry("leave", ANY_ADDRESS), (sender) => membership.leave(sender));

    // Sidecars whose cards the index lacks answer a pulse by registering again.
    const pulse = () => broker.publish(subjects.pulse("heartbeat"), JSON.stringify({ v: 1, seq: store.seq }));
    broker.on("reconnect", pulse);
    this.#every(settings.heartbeat, "send its heartbeat", pulse);
    this.#every(settings.heartbeat / 2, "archive silent agents", () => membership.sweep());
    this.#every(HOUR, "compact the index", () => store.compact());
    this.#every(HOUR, "read the broker's clock", () => clock.sync());
    this.#every(Math.min(settings.retention / 2, 60_000), "clean up", () => cleanTasks(broker, settings, clock, log));
    await broker.nc.flush();
  }

  #serve(subject: string, handle: (sender: Member, body: unknown, subject: string) => unknown): void {
    const answer = async (request: Msg) => {
      let reply: object;
      try {
        const body = Payload.fromJson(request.string(), "The request").value;
        const result = await handle(senderOf(request.subject), body, request.subject);
        reply = { v: 1, result, seq: this.#store.seq };
      } catch (error) {
        if (!(error instanceof ReachError)) this.#log.error({ err: error }, "A request failed");
        reply = { v: 1, error: ReachError.from(error).toJSON() };
      }
      this.#broker.answer(request, stringifyJson(reply));
    };
    this.#subscriptions.push(this.#broker.listen(subject, (request) => this.#track(answer(request), "answer"), QUEUE));
  }

  /** Runs a duty now and then at intervals, never two passes at once, and not while the broker is away. */
  #every(interval: number, what: string, duty: () => unknown): void {
    let isRunning = false;
    const pass = async () => {
      if (isRunning || !this.#broker.connected) return;
      isRunning = true;
      await this.#track(Promise.resolve().then(duty), what);
      isRunning = false;
    };
    void pass();
    this.#timers.push(setInterval(pass, interval));
  }

  async #track(work: Promise<unknown>, what: string): Promise<void> {
    const settled = work.catch((error: unknown) => this.#log.warn({ err: error }, `The registry could not ${what}`));
    this.#inProgress.add(settled);
    await settled;
    this.#inProgress.delete(settled);
  }
}
