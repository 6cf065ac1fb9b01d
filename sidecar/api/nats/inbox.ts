import { setTimeout as sleep } from "node:timers/promises";
import type { ConsumerMessages, JsMsg } from "@nats-io/jetstream";
import { INBOX_CONSUMER, INBOX_STREAM } from "../../../broker/layout.js";
import { type ErrorCode, ReachError } from "../../../protocol/errors.js";
import { digest } from "../../../protocol/names.js";
import { Payload } from "../../../protocol/payload.js";
import type { Sidecar } from "../../sidecar.js";
import { bytesOf, optionsOf, originOf, payloadOf, readSubject } from "./request.js";

const AT_ONCE = 64;
const RETRY_MS = 1000;
/** These say nothing about the submission, so it stays in the inbox. */
const PASSING: ErrorCode[] = ["BROKER_UNAVAILABLE", "REGISTRY_UNAVAILABLE", "INTERNAL"];
/** After this many deliveries it becomes a failed task all the same, where its submitter can see why. */
const MAX_DELIVERIES = 30;

/** A stream that is made again counts from 1 again, so its creation time is part of the id. */
export const inboxTaskId = (created: string, seq: number): string => digest("inbox", Date.parse(created), seq);

/** Turns what plain NATS clients submitted into tasks. A message that comes twice makes one task. */
export class Inbox {
  readonly #sidecar: Sidecar;
  readonly #working = new Set<Promise<void>>();
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>;
  #messages: ConsumerMessages | undefined;
  #created: Promise<string> | undefined;

  constructor(sidecar: Sidecar) {
    this.#sidecar = sidecar;
    this.#running = this.#run();
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    this.#messages?.stop();
    // What is cut short here is delivered again, so a broker that is down need not hold up the stop.
    await Promise.race([this.#running.then(() => Promise.all(this.#working)), sleep(RETRY_MS, null, { ref: false })]);
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      try {
        const consumer = await this.#sidecar.broker.js.consumers.get(INBOX_STREAM, INBOX_CONSUMER);
        this.#messages = await consumer.consume({
          max_messages: AT_ONCE,
          expires: 10_000,
          abort_on_missing_resource: true,
        });
        if (signal.aborted) this.#messages.stop();
        for await (const message of this.#messages) {
          const work: Promise<void> = this.#take(message).finally(() => this.#working.delete(work));
          this.#working.add(work);
          if (this.#working.size >= AT_ONCE) await Promise.race(this.#working);
        }
      } catch (error) {
        if (!signal.aborted) this.#sidecar.log.warn({ err: error }, "The inbox cannot be read; trying again");
      }
      await sleep(RETRY_MS, null, { signal }).catch(() => undefined);
    }
  }

  async #take(message: JsMsg): Promise<void> {
    const { broker, log } = this.#sidecar;
    try {
      // Asked afresh for each burst, because nothing announces that the stream was made again.
      this.#created ??= broker.jsm.streams
        .info(INBOX_STREAM)
        .then(({ created }) => created)
        .finally(() => {
          this.#created = undefined;
        });
      await this.#store(message, inboxTaskId(await this.#created, message.seq));
      message.ack();
    } catch (error) {
      log.warn({ err: error, seq: message.seq }, "A submission could not be stored as a task; trying again");
      if (!broker.nc.isClosed()) message.nak(RETRY_MS);
    }
  }

  async #store(message: JsMsg, id: string): Promise<void> {
    const { tasks } = this.#sidecar;
    const capability = readSubject(message.subject).tail;
    const origin = originOf(message);
    let input: Payload | undefined;
    let taskId = id;
    try {
      input = payloadOf(message);
      taskId = (await tasks.submit(capability, input, optionsOf(message), origin, id)).id;
    } catch (thrown) {
      const error = ReachError.from(thrown);
      if (PASSING.includes(error.code) && message.info.deliveryCount < MAX_DELIVERIES) throw error;
      input ??= Payload.fromBytes(bytesOf(message), "application/octet-stream");
      await tasks.reject(id, capability, input, error, origin);
    }
    if (taskId !== id) await tasks.alias(id, taskId);
  }
}
