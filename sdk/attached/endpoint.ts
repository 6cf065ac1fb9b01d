import { timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import type { Logger } from "../../broker/log.js";
import { randomId } from "../../broker/random-id.js";
import { errorInfoSchema, messageOf, parseInput, ReachError } from "../../protocol/errors.js";
import { membersOf } from "../../protocol/members.js";
import { Payload, stringifyWithPayloads } from "../../protocol/payload.js";
import type { Link } from "../../sidecar/links/link.js";
import { Deliveries, type Ending } from "./deliveries.js";
import type { HttpClient } from "./http-client.js";
import { deliverySchema, RemoteAttempt } from "./remote-attempt.js";

const controlSchema = z.object({
  action: z.enum(["cancel_task", "query_task"]),
  message_id: z.string(),
  delivery_id: z.string().optional(),
  reason: errorInfoSchema.default({ code: "CANCELLED", detail: "The work was cancelled.", retryable: false }),
});

/** The HTTP server at which the sidecar delivers work and control messages. */
export class Endpoint {
  /** Only the sidecar is told this, so nothing else on the host can run a handler. */
  readonly authorization = `Bearer ${randomId()}`;
  readonly #server: Server;
  readonly #deliveries: Deliveries;
  readonly #http: HttpClient;
  readonly #log: Logger;
  readonly #answering = new Set<Promise<void>>();

  constructor(link: Link, http: HttpClient, log: Logger) {
    this.#deliveries = new Deliveries(link);
    this.#http = http;
    this.#log = log;
    // The sidecar closes idle connections. If this side did, a delivery could meet a closing one.
    this.#server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
      const answering = this.#answer(request, response)
        .catch((error) => send(response, 400, JSON.stringify(ReachError.from(error, "INVALID_INPUT"))))
        .finally(() => this.#answering.delete(answering));
      this.#answering.add(answering);
    });
  }

  /** Gives the port. */
  async listen(host: string, port: number): Promise<number> {
    try {
      await once(this.#server.listen(port, host), "listening");
    } catch (error) {
      const problem = `The agent cannot listen on ${host}:${port} (${messageOf(error)}).`;
      throw new ReachError("SETUP", `${problem} Change or remove the endpoint in the sidecar's manifest.`);
    }
    return (this.#server.address() as AddressInfo).port;
  }

  async close(graceMs: number): Promise<void> {
    await this.#deliveries.stop(graceMs);
    // A peer that stalls mid-request must not hold the stop up.
    const cutOff = setTimeout(() => this.#server.closeAllConnections(), 5000);
    await Promise.all(this.#answering);
    await new Promise((resolve) => this.#server.close(resolve));
    clearTimeout(cutOff);
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (!this.#isFromSidecar(request)) {
      // A sidecar that has yet to hear from this process still sends its predecessor's secret.
      const refusal = "The request lacks the secret that this agent gave its sidecar.";
      return sendEnding(response, new ReachError("AGENT_UNAVAILABLE", refusal, { notStarted: true }), 401);
    }
    const body = await readMessage(request);
    if ("action" in body) return this.#control(parseInput(controlSchema, body, "The message"), response);

    const delivery = parseInput(deliverySchema, body, "The envelope");
    const attempt = new RemoteAttempt(delivery, String(request.headers.traceparent), this.#http, this.#log);
    const ending = await this.#deliveries.take(attempt);
    await (response.destroyed ? attempt.reportOutcome(ending) : sendEnding(response, ending));
  }

  #control(message: z.output<typeof controlSchema>, response: ServerResponse): Promise<void> {
    const { action, message_id, delivery_id, reason } = message;
    if (action === "cancel_task") this.#deliveries.cancel(message_id, delivery_id, ReachError.fromInfo(reason));
    // With this the sidecar can tell work that never arrived from work that an earlier process had.
    const uptime_ms = Math.floor(performance.now());
    return send(
      response,
      200,
      stringifyWithPayloads({ ...this.#deliveries.query(message_id, delivery_id), uptime_ms }),
    );
  }

  #isFromSidecar({ headers }: IncomingMessage): boolean {
    const [given, wanted] = [Buffer.from(headers.authorization ?? ""), Buffer.from(this.authorization)];
    return given.length === wanted.length && timingSafeEqual(given, wanted);
  }
}

/** The payload stays text, which the sidecar has checked, until the handler reads it. */
async function readMessage(request: IncomingMessage): Promise<object> {
  const members = membersOf(Payload.fromLine((await buffer(request)).toString().trim()));
  if (!(members instanceof Map)) throw new ReachError("INVALID_INPUT", "The message must be a JSON object.");
  return Object.fromEntries(Array.from(members, ([key, member]) => [key, key === "payload" ? member : member.value]));
}

function sendEnding(response: ServerResponse, ending: Ending, failureStatus?: number): Promise<void> {
  if (!(ending instanceof ReachError)) return send(response, 200, ending.json);
  if (ending.notStarted) response.setHeader("reach-not-started", "true");
  return send(response, failureStatus ?? (ending.notStarted ? 503 : 500), JSON.stringify(ending));
}

async function send(response: ServerResponse, status: number, json: string): Promise<void> {
  if (response.destroyed) return;
  response.writeHead(status, { "content-type": "application/json" }).end(json);
  await new Promise((resolve) => response.once("close", resolve));
}
