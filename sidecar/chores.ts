import type { ConsumerMessages, JsMsg } from "@nats-io/jetstream";
import type { z } from "zod";
import { CHORE_CONSUMER, TASK_STREAM } from "../broker/layout.js";
import { patiently } from "../broker/stream-reader.js";
import { choreWrite } from "../broker/writer.js";
import { choreSchema, type PlannedChore } from "../protocol/chore.js";
import type { Context } from "./context.js";

const PREFETCH = 128;
const MAX_AT_ONCE = 512;
/** A chore that no sidecar can do, such as one from a later release, is dropped in the end. */
const MAX_DELIVERIES = 1000;

/** The one chore queue. Every long-lived sidecar pulls it, so nothing depends on a particular process. */
export class Chores {
  readonly #context: Context;
  readonly #handlers = new Map<string, (chore: unknown, storedAt: number) => Promise<void>>();
  readonly #active = new Map<JsMsg, Promise<void>>();
  #messages: ConsumerMessages | undefined;
  #consuming: Promise<void> | undefined;
  #stopping = false;

  constructor(context: Context) {
    this.#context = context;
  }

  get taking(): boolean {
    return this.#messages !== undefined && !this.#stopping;
  }

  /** A handler that throws gets the chore again after a lease. `storedAt` is on the broker's clock. */
  handle<T>(kind: string, schema: z.ZodType<T>, handler: (chore: T, storedAt: number) => Promise<void>): void {
    this.#handlers.set(kind, (chore, storedAt) => handler(schema.parse(chore), storedAt));
  }

  async plan(...chores: PlannedChore[]): Promise<void> {
    await this.#context.store.writer.commit(chores.map(choreWrite));
  }

  async start(): Promise<void> {
    const { broker } = this.#context;
    const consumer = await patiently(broker, () => broker.js.consumers.get(TASK_STREAM, CHORE_CONSUMER));
    // Frequent heartbeats, so that a pull lost with a cluster's leader is soon made again.
    this.#messages = await consumer.consume({ max_messages: PREFETCH, expires: 30_000, idle_heartbeat: 2000 });
    this.#consuming = this.#consume(this.#messages);
  }

  /** Takes no more, and resolves when those in hand are done. */
  async stop(): Promise<void> {
    this.#stopping = true;
    await this.#messages?.close();
    await this.#consuming;
    await Promise.all(this.#active.values());
  }

  async #consume(messages: ConsumerMessages): Promise<void> {
    const { settings, broker, log } = this.#context;
    const renew = () => {
      for (const message of this.#active.keys()) if (!broker.nc.isClosed()) message.working();
    };
    const renewal = setInterval(renew, settings.lease / 3);
    try {
      for await (const message of messages) {
        if (this.#stopping) message.nak();
        else
          this.#active.set(
            message,
            this.#run(message).finally(() => this.#active.delete(message)),
          );
        if (this.#active.size >= MAX_AT_ONCE) await Promise.race(this.#active.values());
      }
    } catch (error) {
      if (!this.#stopping) log.error({ err: error }, "This sidecar no longer takes chores");
    } finally {
      clearInterval(renewal);
    }
  }

  async #run(message: JsMsg): Promise<void> {
    try {
      const chore = choreSchema.parse(message.json());
      const handler = this.#handlers.get(chore.kind);
      if (!handler) throw new Error(`unknown kind of chore "${chore.kind}"`);
      await handler(chore, message.time.getTime());
      message.ack();
    } catch (error) {
      if (this.#context.broker.nc.isClosed()) return;
      this.#context.log.warn({ err: error }, "A chore failed and will come again");
      if (message.info.deliveryCount >= MAX_DELIVERIES) message.term();
    }
  }
}
