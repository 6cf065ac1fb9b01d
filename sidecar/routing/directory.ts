import type { Broker } from "../../broker/connection.js";
import { IndexFollower } from "../../broker/index-follower.js";
import type { Logger } from "../../broker/log.js";
import { type SessionStore, sessionStore } from "../../broker/session-store.js";
import type { ResultOf, VerbName } from "../../protocol/admin/verbs.js";
import { ReachError } from "../../protocol/errors.js";
import { roleOf } from "../../protocol/names.js";
import type { Settings } from "../../protocol/settings.js";
import { addressOf, type Member, subjects } from "../../protocol/subjects.js";
import { PerSecond } from "../per-second.js";
import { Discovery } from "./discovery.js";
import { MeshView } from "./mesh-view.js";
import { RegistryClient } from "./registry-client.js";

const ADMIN_TIMEOUT = 30_000;
/** A caller in a loop must not flood the log. Past this, denials are counted into the next record. */
const DENIALS_PER_SECOND = 20;

export interface DirectoryOptions {
  broker: Broker;
  self: Member;
  settings: Settings;
  log: Logger;
}

/** The mesh as this sidecar knows it, kept current from the index, and from other sidecars when that stands still. */
export class Directory extends MeshView {
  readonly registry: RegistryClient;
  readonly sessions: SessionStore;
  readonly #options: DirectoryOptions;
  readonly #follower: IndexFollower;
  readonly #discovery: Discovery;
  readonly #denials = new PerSecond(DENIALS_PER_SECOND);
  #unrecordedDenials = 0;

  private constructor(options: DirectoryOptions) {
    const { broker, self, settings } = options;
    super(settings);
    this.#options = options;
    this.#follower = new IndexFollower(broker, settings.unhealthy_after, (change) => this.apply(change));
    this.registry = new RegistryClient(broker, addressOf(self), settings.heartbeat);
    this.sessions = sessionStore(broker);
    this.#discovery = new Discovery(broker, self, this, this.registry);
    this.registry.onPulse((seq) => seq > this.#follower.seq && this.#follower.check());
  }

  /** Resolves once the snapshot is loaded, so no work is ever judged without the policy. */
  static async open(options: DirectoryOptions): Promise<Directory> {
    const directory = new Directory(options);
    try {
      const [isUp] = await Promise.all([directory.registry.ping(), directory.sync()]);
      // An agent asks only about the tags that it comes to use: there may be a thousand of them starting.
      if (!isUp && roleOf(options.self.agent_id) !== "agent") await directory.#discovery.rollCall(["*"]);
      return directory;
    } catch (error) {
      directory.close();
      const detail = "The index cannot be read. Check that NATS is running and that JetStream has a quorum.";
      throw new ReachError("BROKER_UNAVAILABLE", detail, { cause: error });
    }
  }

  /** Resolves once everything that the index held at the time of the call is known here. */
  sync(): Promise<void> {
    return this.#follower.sync();
  }

  use(tag: string): void {
    this.#discovery.use(tag);
  }

  find(tag: string, isFound: () => boolean): Promise<void> {
    return this.#discovery.find(tag, () => this.sync(), isFound);
  }

  /** Applies the access policy, and records a denial. */
  permits(caller: string, capability: string, tenant: string): boolean {
    if (this.catalog.mayCall(caller, capability, tenant)) return true;
    this.deny(caller, capability, tenant);
    return false;
  }

  deny(caller: string, capability: string, tenant: string): void {
    this.#unrecordedDenials++;
    if (!this.#denials.admits()) return;
    const denial = { caller, capability, tenant, count: this.#unrecordedDenials };
    this.#unrecordedDenials = 0;
    this.#options.log.warn(denial, "The access policy denied a request");
    this.record("denied", denial);
  }

  /** Publishes an event, which the audit stream keeps. */
  record(topic: "denied" | "decision", fields: object): void {
    const { broker, self } = this.#options;
    const event = { v: 1, time: new Date().toISOString(), sidecar: self.agent_id, ...fields };
    broker.publish(subjects.event(topic), JSON.stringify(event));
  }

  /** Asks the registry for an operator's change, and resolves with its result once the change is in force here. */
  async admin<Name extends VerbName>(verb: Name, body: unknown): Promise<ResultOf<Name>> {
    const { self } = this.#options;
    if (!this.isOperator(self.agent_id)) {
      const detail = `${self.agent_id} is not an operator. Use the gateway's token, or operator credentials.`;
      throw new ReachError("FORBIDDEN", detail);
    }
    const { seq, result } = await this.registry.request("admin", verb, body, ADMIN_TIMEOUT);
    if (this.#follower.seq < seq) await this.sync();
    return result as ResultOf<Name>;
  }

  close(): void {
    this.#follower.close();
    this.#discovery.close();
    this.registry.close();
  }
}
