import { setTimeout as sleep } from "node:timers/promises";
import type { Msg, Subscription } from "@nats-io/transport-node";
import { openShelf } from "../broker/backup-shelf.js";
import { BrokerClock } from "../broker/clock.js";
import { Broker } from "../broker/connection.js";
import { createLog, type Logger } from "../broker/log.js";
import { provision } from "../broker/provision.js";
import { type MeshLocation, obtainTicket } from "../broker/ticket.js";
import type { Verb } from "../protocol/admin/verb.js";
import { ADMIN_VERBS } from "../protocol/admin/verbs.js";
import { ReachError } from "../protocol/errors.js";
import { stringifyJson } from "../protocol/json.js";
import { Payload } from "../protocol/payload.js";
import { isOperator } from "../protocol/policy.js";
import type { Settings, SettingsText } from "../protocol/settings.js";
import { ANY_ADDRESS, type Member, senderOf, subjects } from "../protocol/subjects.js";
import { cleanTasks } from "./cleaner.js";
import { keepDailyBackup } from "./daily-backup.js";
import { IndexStore } from "./index-store.js";
import { Membership } from "./membership.js";
import { StrandedTasks } from "./stranded-tasks.js";
import { TimeoutLearner } from "./timeout-learner.js";

/** Registries share requests through this queue group. Each of them hears every heartbeat. */
const QUEUE = "registry";
const HOUR = 3_600_000;
const CLOSING_PATIENCE = 3000;

export interface RegistryOptions {
  location?: MeshLocation;
  settings?: SettingsText;
  /** The folder for daily backups. The default is REACH_BACKUP_DIR, and else the broker's object store. */
  backupDir?: string;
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
  #administering: Promise<unknown> = Promise.resolve();
  #lastDuty = async (): Promise<void> => undefined;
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
      await registry.#run(options);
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
    if (this.#broker.connected) {
      const finished = Promise.all(this.#inProgress).then(() => this.#track(this.#lastDuty(), "store run times"));
      await Promise.race([finished, sleep(CLOSING_PATIENCE, undefined, { ref: false })]);
    }
    this.#store.close();
    await this.#broker.close();
  }

  async #run({ backupDir }: RegistryOptions): Promise<void> {
    const [broker, store, clock, log, settings] = [this.#broker, this.#store, this.#clock, this.#log, this.settings];
    await Promise.all([store.sync(), clock.sync()]);
    const membership = new Membership({ broker, store, settings, clock, log });
    const heartbeats = subjects.registry("heartbeat", ANY_ADDRESS);
    this.#subscriptions.push(broker.listen(heartbeats, ({ subject }) => membership.heartbeat(senderOf(subject))));
    this.#serve(subjects.registry("ping", ANY_ADDRESS), () => undefined);
    this.#serve(subjects.registry("register", ANY_ADDRESS), (sender, body) => membership.register(sender, body));
    this.#serve(subjects.registry("leave", ANY_ADDRESS), (sender) => membership.leave(sender));
    for (const [name, verb] of Object.entries(ADMIN_VERBS)) {
      this.#serve(subjects.admin(name, ANY_ADDRESS), (sender, body) => this.#administer(name, verb, sender, body));
    }
    const learner = new TimeoutLearner(broker, store, settings);
    const runs = subjects.registry("runs", ANY_ADDRESS);
    this.#subscriptions.push(broker.listen(runs, (message) => learner.report(message.json()), QUEUE));
    this.#lastDuty = () => learner.flush(clock.now());

    // Sidecars whose cards the index lacks answer a pulse by registering again.
    const pulse = () => broker.publish(subjects.pulse("heartbeat"), JSON.stringify({ v: 1, seq: store.seq }));
    broker.on("reconnect", pulse);
    this.#every(settings.heartbeat, "send its heartbeat", pulse);
    this.#every(settings.heartbeat / 2, "archive silent agents", () => membership.sweep());
    this.#every(HOUR, "review learned timeouts", () => learner.review());
    this.#every(settings.heartbeat, "store run times", this.#lastDuty);
    this.#every(HOUR / 6, "write the daily backup", async () =>
      keepDailyBackup(await openShelf(broker, backupDir), store.catalog, clock.now()),
    );
    this.#every(HOUR, "compact the index", () => store.compact());
    this.#every(HOUR, "read the broker's clock", () => clock.sync());
    this.#every(Math.min(settings.retention / 2, 60_000), "clean up", () => cleanTasks(broker, settings, clock, log));
    const stranded = new StrandedTasks({ broker, settings, log }, clock);
    this.#every(6 * settings.lease, "look for tasks with no queue entry", () => stranded.rescue());
    await broker.nc.flush();
  }

  /** Operators' changes go one at a time, each decided on the index as it then stands. */
  #administer(name: string, verb: Verb, sender: Member, body: unknown): Promise<unknown> {
    if (!isOperator(sender.agent_id)) throw new ReachError("FORBIDDEN", `${sender.agent_id} is not an operator.`);
    const turn = this.#administering.then(async () => {
      let result: unknown;
      await this.#store.sync();
      await this.#store.update((catalog) => {
        const decision = verb.decide(body, catalog);
        result = decision.result;
        return decision.changes;
      });
      this.#log.info({ verb: name, by: sender.agent_id }, "An operator changed the mesh");
      return result;
    });
    this.#administering = turn.catch(() => undefined);
    return turn;
  }

  #serve(subject: string, handle: (sender: Member, body: unknown) => unknown): void {
    const answer = async (request: Msg) => {
      let reply: object;
      try {
        const body = Payload.fromJson(request.string(), "The request").value;
        const result = await handle(senderOf(request.subject), body);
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
