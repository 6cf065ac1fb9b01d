import { randomId } from "../../broker/random-id.js";
import { ReachError } from "../../protocol/errors.js";
import { type Manifest, offersOf } from "../../protocol/manifest.js";
import type { Payload } from "../../protocol/payload.js";
import { young } from "../young.js";
import { readQueryAnswer } from "./http-answers.js";
import { HttpClient } from "./http-client.js";
import { Delivery, type Patience, type Target } from "./http-delivery.js";
import { Endpoint } from "./http-endpoint.js";
import type { AgentReport, Attempt, Link } from "./link.js";

const PATIENCE: Patience = { pollMs: 5000, absenceMs: 10_000 };
const RUNS_PER_COPY = 256;

export interface HttpLinkOptions {
  /** With environment variables already filled in. */
  manifest: Manifest;
  /** An attempt's `report_url` is this and then its ticket. */
  reportsUrl: string;
  patience?: Patience;
}

/** Reaches an agent that is a web server. */
export class HttpLink implements Link {
  readonly #reportsUrl: string;
  readonly #clients = new Map<string, HttpClient>();
  readonly #targets = new Map<string, Target>();
  readonly #health: Endpoint | undefined;
  #deliveries = new Map<string, Delivery>();
  #runs = 0;

  constructor({ manifest, reportsUrl, patience = PATIENCE }: HttpLinkOptions) {
    this.#reportsUrl = reportsUrl;
    const endpoints = new Map<string, Endpoint>();
    const endpointAt = (address: string): Endpoint => {
      const url = new URL(address);
      const client = this.#clients.get(url.origin) ?? new HttpClient(url.origin);
      this.#clients.set(url.origin, client);
      const endpoint = endpoints.get(url.href) ?? new Endpoint(client, url, manifest.headers ?? {});
      endpoints.set(url.href, endpoint);
      return endpoint;
    };
    for (const { offer } of offersOf(manifest)) {
      const address = offer.endpoint ?? manifest.endpoint;
      if (!address) continue;
      const envelope = (offer.body ?? manifest.body) !== "payload";
      // A route that takes bare payloads would take a control message for work.
      const control = envelope && manifest.control === true;
      this.#targets.set(offer.name, { endpoint: endpointAt(address), envelope, control, patience });
    }
    if (manifest.health_url) this.#health = endpointAt(manifest.health_url);
  }

  run(attempt: Attempt): Promise<Payload> {
    return new Promise((resolve, reject) => {
      const target = this.#targets.get(attempt.capability);
      if (!target) {
        const detail = `No agent has attached to the sidecar of ${attempt.envelope.target_agent} yet. Start the agent.`;
        throw new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true });
      }
      const ticket = randomId();
      const delivery = new Delivery(attempt, target, this.#reportsUrl + ticket, (outcome) => {
        this.#deliveries.delete(ticket);
        if (outcome instanceof ReachError) reject(outcome);
        else resolve(outcome);
      });
      if (++this.#runs % RUNS_PER_COPY === 0) this.#deliveries = young(this.#deliveries);
      this.#deliveries.set(ticket, delivery);
      delivery.start();
    });
  }

  /** The unfinished attempt whose `report_url` ends in `ticket`. */
  delivery(ticket: string): Delivery | undefined {
    return this.#deliveries.get(ticket);
  }

  async probe(): Promise<boolean> {
    if (this.#targets.size === 0) return false;
    if (!this.#health)
      return (await Promise.all([...this.#clients.values()].map((each) => each.accepts()))).every(Boolean);
    const answer = await this.#health.ask();
    return typeof answer !== "string" && answer.status < 400;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#clients.values()].map((client) => client.close()));
  }

  /** An agent without `control` acknowledges only by answering 202, which makes it one that can be asked. */
  async query(messageId: string, work: { capability: string; acknowledged: boolean }): Promise<AgentReport> {
    const target = this.#targets.get(work.capability);
    if (!target || !(target.control || work.acknowledged)) return { status: "unknown" };
    const answer = readQueryAnswer(await target.endpoint.ask({ action: "query_task", message_id: messageId }));
    return typeof answer === "string" ? { status: "unknown" } : answer;
  }
}
