import { EventEmitter } from "node:events";
import { type JetStreamClient, type JetStreamManager, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect, type Msg, type NatsConnection, type Subscription } from "@nats-io/transport-node";
import { principalOf, senderOf, subjects } from "../protocol/subjects.js";
import type { Ticket } from "./ticket.js";

interface BrokerEvents {
  disconnect: [];
  reconnect: [];
  /** Something that the owner should log, such as a refused publish or a listener that threw. */
  trouble: [error: unknown];
}

/** One connection to NATS, which reconnects until it is closed. */
export class Broker extends EventEmitter<BrokerEvents> {
  readonly nc: NatsConnection;
  readonly js: JetStreamClient;
  readonly jsm: JetStreamManager;
  /** The prefix of the reply subjects that these credentials may listen on. */
  readonly inbox: string;
  #connectedAt: number | undefined = performance.now();

  private constructor(nc: NatsConnection, jsm: JetStreamManager, inbox: string) {
    super();
    this.setMaxListeners(0);
    this.nc = nc;
    this.js = jetstream(nc);
    this.jsm = jsm;
    this.inbox = inbox;
    void this.#followStatus();
  }

  static async connect(ticket: Ticket): Promise<Broker> {
    const inbox = subjects.inbox(principalOf(ticket.id));
    const nc = await connect({
      servers: ticket.servers,
      name: ticket.id,
      inboxPrefix: inbox,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 200,
      noAsyncTraces: true,
    });
    return new Broker(nc, await jetstreamManager(nc, { checkAPI: false }), inbox);
  }

  /** While this is false, the client drops what is published. */
  get connected(): boolean {
    return this.#connectedAt !== undefined;
  }

  /** Milliseconds since the last (re)connect; 0 while disconnected. */
  get connectedFor(): number {
    return this.#connectedAt === undefined ? 0 : performance.now() - this.#connectedAt;
  }

  /** Publishes at most once, and not at all after the connection has closed. */
  publish(subject: string, body?: string | Uint8Array, reply?: string): void {
    if (!this.nc.isClosed()) this.nc.publish(subject, body, reply === undefined ? undefined : { reply });
  }

  /** Subscribes. A message that the listener cannot handle harms nothing else. */
  listen(subject: string, listener: (message: Msg) => unknown, queue?: string): Subscription {
    const report = (error: unknown) => this.emit("trouble", error);
    return this.nc.subscribe(subject, {
      queue,
      callback: (error, message) => {
        if (error) return void report(error);
        try {
          const pending = listener(message);
          if (pending instanceof Promise) pending.catch(report);
        } catch (thrown) {
          report(thrown);
        }
      },
    });
  }

  /** Answers a request whose subject ends in its sender's address, and only to that sender's own inbox. */
  answer(request: Msg, body: string): void {
    const inbox = subjects.inbox(principalOf(senderOf(request.subject).agent_id));
    if (request.reply?.startsWith(`${inbox}.`)) this.publish(request.reply, body);
  }

  /** Sends what is buffered, if the broker is there to take it, and closes. */
  async close(): Promise<void> {
    if (this.nc.isClosed()) return;
    if (this.connected) await this.nc.flush().catch(() => undefined);
    await this.nc.close();
  }

  async #followStatus(): Promise<void> {
    for await (const status of this.nc.status()) {
      if (status.type === "disconnect") {
        this.#connectedAt = undefined;
        this.emit("disconnect");
      } else if (status.type === "reconnect") {
        this.#connectedAt = performance.now();
        this.emit("reconnect");
      } else if (status.type === "error") this.emit("trouble", status.error);
    }
    this.#connectedAt = undefined;
  }
}
