import { ApiTokens } from "../../broker/api-tokens.js";
import type { MeshLocation } from "../../broker/ticket.js";
import { checkCard } from "../../protocol/card-checks.js";
import { messageOf, ReachError } from "../../protocol/errors.js";
import { stringifyJson } from "../../protocol/json.js";
import { type Manifest, offersOf, specOf } from "../../protocol/manifest.js";
import type { HttpLink } from "../links/http.js";
import type { Delivery, Patience } from "../links/http-delivery.js";
import type { Link } from "../links/link.js";
import { DEFAULT_GRACE, Sidecar } from "../sidecar.js";
import type { Api } from "./http/api.js";
import { REPORTS_PATH } from "./http/routes/reports.js";
import { type HttpOptions, HttpServer } from "./http/server.js";
import { Inbox } from "./nats/inbox.js";
import { PublicSubjects } from "./nats/subjects.js";
import { OpenCalls } from "./open-calls.js";

export interface StandaloneOptions extends HttpOptions {
  location?: MeshLocation;
  /** With environment variables already filled in. With none, the sidecar is a gateway. */
  manifest?: Manifest;
  /** For an agent that is not a plain web server. */
  link?: Link;
  patience?: Patience;
}

/** A sidecar as the binary runs it: with its HTTP API, its link to a web server, and its share of the NATS subjects. */
export class Standalone implements Api {
  readonly manifest: Manifest | undefined;
  readonly calls = new OpenCalls();
  url = "";
  token = "";
  starting: Promise<unknown> | undefined;

  readonly #options: StandaloneOptions;
  readonly #server: HttpServer;
  readonly #tokens: ApiTokens;
  #sidecar: Sidecar | undefined;
  #link: HttpLink | undefined;
  #inbox: Inbox | undefined;
  #subjects: PublicSubjects | undefined;
  /** The manifest in force, as text. */
  #current: string | undefined;
  /** The token's key, if no later start can have the same one. */
  #passingKey: string | undefined;
  #hasAttached = false;
  #closing: Promise<void> | undefined;

  private constructor(options: StandaloneOptions) {
    this.#options = options;
    this.manifest = options.manifest;
    this.#tokens = new ApiTokens(options.location?.dir);
    this.#server = new HttpServer(this, options);
  }

  static async start(options: StandaloneOptions): Promise<Standalone> {
    const standalone = new Standalone(options);
    await standalone.#change(standalone.#start()).catch(async (error: unknown) => {
      await standalone.close(0);
      throw error;
    });
    return standalone;
  }

  get sidecar(): Sidecar {
    if (this.#sidecar) return this.#sidecar;
    throw new ReachError("BROKER_UNAVAILABLE", "The sidecar is starting. Try again shortly.");
  }

  delivery(ticket: string): Delivery | undefined {
    return this.#link?.delivery(ticket);
  }

  /** A card never changes its offers, so an SDK that brings other ones gets a new incarnation. */
  async attach(declared: Manifest, isRepeat: boolean): Promise<void> {
    if (this.#options.link) {
      throw new ReachError("CONFLICT", "This sidecar already has an A2A or MCP agent. Start another for this one.");
    }
    while (this.starting) await this.starting;
    const headers = { ...this.manifest?.headers, ...declared.headers };
    const merged = { ...declared, ...this.manifest, headers, agent_id: this.sidecar.id };
    if (stringifyJson(merged) === this.#current || this.#closing) return;
    // Two live processes would otherwise replace each other, and break off the work in hand, every second.
    if (isRepeat && this.#hasAttached && this.sidecar.ready) {
      const detail = "Another process has attached to this sidecar. Stop one of the two, or give each its own sidecar.";
      throw new ReachError("CONFLICT", detail);
    }
    if (offersOf(merged).some(({ offer }) => !offer.endpoint && !merged.endpoint)) {
      throw new ReachError("INVALID_INPUT", "The agent has no endpoint. Give the URL that it listens on.");
    }
    checkCard(specOf(merged));
    await this.#change(this.#replace(merged));
    this.#hasAttached = true;
  }

  /** The API keeps serving nested calls and reports until the agent's work has finished. */
  close(graceMs = DEFAULT_GRACE): Promise<void> {
    this.#closing ??= this.#stop(graceMs);
    return this.#closing;
  }

  async #change(change: Promise<void>): Promise<void> {
    this.starting = change
      .catch(() => undefined)
      .then(() => {
        this.starting = undefined;
      });
    await this.starting;
    await change;
  }

  /** The port comes first: a taken one should fail before the mesh has heard of this sidecar. */
  async #start(): Promise<void> {
    this.url = await this.#server.listen();
    const declaredId = this.manifest ? specOf(this.manifest).agent_id : "gateway:mesh:*";
    const key = declaredId.replace(/\*$/, `*${this.#server.port}`);
    if (key !== declaredId && this.#options.port === 0) this.#passingKey = key;
    const { token, generated } = this.#tokens.tokenFor(key);
    this.token = token;
    this.#server.token = Buffer.from(token);
    await this.#join(this.manifest);
    try {
      this.#tokens.save(key, { agent_id: this.sidecar.id, url: this.url, token, generated });
    } catch (error) {
      if (!generated) return;
      const fix = "Set REACH_TOKEN, or set REACH_DIR to a folder that can be written.";
      throw new ReachError("SETUP", `The API's token cannot be saved (${messageOf(error)}). ${fix}`);
    }
  }

  async #join(manifest: Manifest | undefined): Promise<void> {
    const { location, reportUrl = this.url, patience, link } = this.#options;
    if (manifest && link) this.#sidecar = await Sidecar.start({ location, agent: { spec: specOf(manifest), link } });
    else if (manifest) {
      const { HttpLink } = await import("../links/http.js");
      const reportsUrl = new URL(reportUrl).href.replace(/\/$/, "") + REPORTS_PATH;
      this.#link = new HttpLink({ manifest, reportsUrl, patience });
      this.#sidecar = await Sidecar.start({ location, agent: { spec: specOf(manifest), link: this.#link } });
    } else {
      this.#sidecar = await Sidecar.start({ location, role: "gateway" });
      this.#subjects = new PublicSubjects(this.#sidecar, this.calls);
      await this.#sidecar.broker.nc.flush();
    }
    this.#sidecar.context.peers.lingers = true;
    this.#inbox = new Inbox(this.#sidecar);
    this.#current = stringifyJson(manifest);
  }

  async #replace(manifest: Manifest): Promise<void> {
    this.#current = undefined;
    await this.#inbox?.close();
    // The process that had the work in hand has been replaced, so there is nothing to wait for.
    await this.sidecar.close(0);
    try {
      await this.#join(manifest);
    } catch (error) {
      await this.#join(this.manifest && { ...this.manifest, agent_id: manifest.agent_id });
      throw error;
    }
  }

  async #stop(graceMs: number): Promise<void> {
    const deadline = performance.now() + graceMs;
    while (this.starting) await this.starting;
    const intake = Promise.all([this.#subjects?.close(), this.#inbox?.close()]);
    this.#sidecar?.onStop(async () => {
      await intake;
      await this.calls.close(deadline - performance.now());
    });
    await (this.#sidecar ? this.#sidecar.close(graceMs) : this.#options.link?.close?.());
    await this.#server.close();
    if (this.#passingKey) this.#tokens.remove(this.#passingKey);
  }
}
