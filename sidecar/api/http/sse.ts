import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { FastifyReply, FastifyRequest } from "fastify";
import { ReachError } from "../../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES } from "../../../protocol/payload.js";
import { problemOf } from "../problem.js";
import { SLOW_READER_MS, sendProblem } from "./reply.js";

const KEEP_ALIVE_MS = 15_000;

export const wantsEvents = (request: FastifyRequest): boolean =>
  request.headers.accept?.includes("text/event-stream") === true;

/** Server-sent events. The response starts with the first event, so that an early error keeps its status. */
export class EventStream {
  readonly #reply: FastifyReply;
  readonly #response: ServerResponse;
  readonly #keepAlive: NodeJS.Timeout;
  #blockedSince: number | undefined;

  constructor(reply: FastifyReply) {
    this.#reply = reply;
    this.#response = reply.raw;
    this.#keepAlive = setInterval(() => this.#write(": waiting\n\n"), KEEP_ALIVE_MS);
    this.#response.on("drain", () => {
      this.#blockedSince = undefined;
    });
    this.#response.once("close", () => clearInterval(this.#keepAlive));
  }

  /** Starts the response now. */
  open(): void {
    if (this.#response.headersSent) return;
    this.#reply.hijack();
    this.#response.writeHead(200, {
      ...(this.#reply.getHeaders() as OutgoingHttpHeaders),
      "content-type": "text/event-stream",
      "cache-control": "no-store",
      "x-accel-buffering": "no",
    });
    this.#response.flushHeaders();
  }

  /** A line break in JSON can only be spacing, and here it would end the event. */
  send(event: string, json: string, id?: string): void {
    this.#write(`${id === undefined ? "" : `id: ${id}\n`}event: ${event}\ndata: ${json.replace(/[\r\n]/g, " ")}\n\n`);
  }

  /** Resolves when the client has room for more, or has gone. */
  async drained(): Promise<void> {
    if (!this.#response.writableNeedDrain || this.#response.destroyed) return;
    await new Promise<void>((resolve) => {
      const done = () => {
        this.#response.off("drain", done).off("close", done);
        resolve();
      };
      this.#response.on("drain", done).on("close", done);
    });
  }

  /** Runs `produce` and ends the stream. What it throws becomes the response, or the last event. */
  async run(produce: () => Promise<void>): Promise<FastifyReply> {
    try {
      await produce();
      this.open();
    } catch (thrown) {
      const error = ReachError.from(thrown);
      if (!this.#response.headersSent) return sendProblem(this.#reply, error);
      this.send("error", problemOf(error));
    } finally {
      clearInterval(this.#keepAlive);
    }
    this.#response.setTimeout(SLOW_READER_MS).end();
    return this.#reply;
  }

  #write(text: string): void {
    if (this.#response.destroyed || this.#response.writableEnded) return;
    this.open();
    const blockedFor = performance.now() - (this.#blockedSince ?? Number.POSITIVE_INFINITY);
    if (blockedFor > SLOW_READER_MS || this.#response.writableLength > 2 * MAX_PAYLOAD_BYTES) this.#response.destroy();
    else if (!this.#response.write(text)) this.#blockedSince ??= performance.now();
  }
}
