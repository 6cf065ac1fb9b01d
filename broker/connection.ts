import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type JetStreamClient, type JetStreamManager, jetstream, jetstreamManager } from "@nats-io/jetstream";
import type { Msg, NatsConnection, Subscription } from "@nats-io/transport-node";
import { principalOf, senderOf, subjects } from "../protocol/subjects.js";
import { checkServer, dial, isRefusal, refused } from "./dial.js";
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

  private constructor(nc: NatsConnection, jsm: JetStreamManager, inbox: string, ticket: Ticket) {
    super();
    this.setMaxListeners(0);
    this.nc = nc;
    this.js = jetstream(nc);
    this.jsm = jsm;
    this.inbox = inbox;
    void this.#followStatus(ticket);
  }

  static async connect(ticket: Ticket): Promise<Broker> {
    const inbox = subjects.inbox(principalOf(ticket.id));
    let lostAt = 0;
    let broker: Broker | undefined;
    let askedAt = 0;
    let triesAtOnce = 0;
    const reconnectDelayHandler = () => {
      // The client adds this to the wall-clock time of a server's last try, which a clock set back leaves in the future.
      if (Date.now() < askedAt) triesAtOnce = broker?.nc.getServers().length ?? 0;
      askedAt = Date.now();
      if (triesAtOnce-- > 0) return -Infinity;
      // Quick while a restart is likely, then easy on a broker that is away or refuses us.
      return (performance.now() - lostAt < 10_000 ? 100 : 1000) * (1 + Math.random());
    };
    const nc = await dial(ticket, {
      inboxPrefix: inbox,
      maxReconnectAttempts: -1,
      reconnectDelayHandler,
      // A refusal may pass, as when a node has yet to learn of an account.
      ignoreAuthErrorAbort: true,
      // A silent server is given up after 4 to 6 s.
      pingInterval: 2000,
      maxPingOut: 2,
      noAsyncTraces: true,
    });
    broker = new Broker(nc, await jetstreamManager(nc, { checkAPI: false }), inbox, ticket);
    return broker.on("disconnect", () => {
      lostAt = performance.now();
    });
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
    await this.#flush();
    await this.nc.close();
  }

  async #followStatus(ticket: Ticket): Promise<void> {
    let refusalReported = false;
    for await (const status of this.nc.status()) {
      try {
        if (status.type === "disconnect") {
          this.#connectedAt = undefined;
          this.emit("disconnect");
        } else if (status.type === "reconnect") {
          refusalReported = false;
          this.#leaveOldServer();
          this.#connectedAt = performance.now();
          this.emit("reconnect");
        } else if (status.type === "ldm") {
          // The server is about to shut down. Leaving now spares us being dropped at a time of its choosing.
          await this.#flush();
          await this.nc.reconnect();
        } else if (status.type === "error" && !isRefusal(status.error)) {
          this.emit("trouble", status.error);
        } else if (status.type === "error" && !refusalReported) {
          refusalReported = true;
          this.emit("trouble", refused(ticket));
        }
      } catch (error) {
        this.emit("trouble", error);
      }
    }
    this.#connectedAt = undefined;
  }

  #leaveOldServer(): void {
    try {
      checkServer(this.nc);
    } catch (error) {
      void this.nc.reconnect();
      throw error;
    }
  }

  async #flush(): Promise<void> {
    if (!this.connected) return;
    // A flush that a disconnect overtakes may never settle.
    await Promise.race([this.nc.flush().catch(() => undefined), sleep(5000, undefined, { ref: false })]);
  }
}
