import type { Subscription } from "@nats-io/transport-node";
import type { Broker } from "../../broker/connection.js";
import { ReachError } from "../../protocol/errors.js";
import { stringifyJson } from "../../protocol/json.js";
import { pulseSchema, registryReplySchema } from "../../protocol/registry-messages.js";
import { subjects } from "../../protocol/subjects.js";

const MISSED_PULSES = 2.5;
const PING_TIMEOUT = 1000;

/** Requests to the registry, and whether there is one. */
export class RegistryClient {
  readonly #broker: Broker;
  readonly #address: string;
  readonly #patience: number;
  readonly #subscription: Subscription;
  readonly #listeners = new Set<(seq: number) => void>();
  #heardAt = Number.NEGATIVE_INFINITY;
  #upSince = 0;

  constructor(broker: Broker, address: string, heartbeat: number) {
    this.#broker = broker;
    this.#address = address;
    this.#patience = heartbeat * MISSED_PULSES;
    this.#subscription = broker.listen(subjects.pulse("heartbeat"), (message) => {
      const { seq } = pulseSchema.parse(message.json());
      this.#heard();
      for (const listener of this.#listeners) listener(seq);
    });
  }

  get isUp(): boolean {
    return performance.now() - this.#heardAt < this.#patience;
  }

  /** Milliseconds for which it has been up without a break. */
  get upFor(): number {
    return this.isUp ? performance.now() - this.#upSince : 0;
  }

  /** Calls `listener` on each of the registry's heartbeats, until the returned function is called. */
  onPulse(listener: (seq: number) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Finds out now whether it is up. */
  async ping(): Promise<boolean> {
    await this.request("registry", "ping", {}, PING_TIMEOUT).catch(() => undefined);
    return this.isUp;
  }

  /** Rejects with the registry's refusal, or with REGISTRY_UNAVAILABLE. */
  async request(door: "registry" | "admin", verb: string, body: unknown, timeout: number) {
    const data = Buffer.from(stringifyJson(body));
    if (data.length > (this.#broker.nc.info?.max_payload ?? Number.POSITIVE_INFINITY)) {
      const detail = `The request is ${data.length} bytes, more than one NATS message holds. Send it in parts.`;
      throw new ReachError("PAYLOAD_TOO_LARGE", detail);
    }
    const subject = subjects[door](verb, this.#address);
    const answer = this.#broker.connected
      ? await this.#broker.nc.request(subject, data, { timeout }).catch(() => undefined)
      : undefined;
    if (!answer) {
      this.#heardAt = Number.NEGATIVE_INFINITY;
      throw new ReachError(
        "REGISTRY_UNAVAILABLE",
        "No registry answered. Calls and tasks go on without one, but changes need it: start `agent-reach registry` and try again.",
      );
    }
    this.#heard();
    const { error, seq, result } = registryReplySchema.parse(answer.json());
    if (error) throw ReachError.fromInfo(error);
    return { seq, result };
  }

  close(): void {
    this.#subscription.unsubscribe();
  }

  #heard(): void {
    if (!this.isUp) this.#upSince = performance.now();
    this.#heardAt = performance.now();
  }
}
