import {
  Client,
  type ElicitRequestParams,
  type ElicitResult,
  isJSONRPCRequest,
  ProtocolErrorCode,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import type { Logger } from "../../broker/log.js";
import product from "../../package.json" with { type: "json" };
import { ReachError } from "../../protocol/errors.js";
import type { AdaptedManifest } from "./adapted.js";
import { ServerProcess } from "./mcp-process.js";
import { accepts, causeOf, isReachError, reasonOf, SdkFetch } from "./sdk-fetch.js";

/** A first `npx` or `uvx` downloads the server. */
const START_TIMEOUT = 120_000;
const PROBE_TIMEOUT = 5000;
const LONGEST_RESTART_DELAY = 30_000;
/** A server that has lived this long is restarted without delay. */
const STEADY_AFTER = 10_000;

/** `auto` finds the newest revision. Some older servers quit when asked, and the oldest have another transport. */
type Way = "auto" | "legacy" | "sse";

export const STREAM_LOST = "its answer broke off";

/** The SDK leaves a call whose stream has broken waiting for its timeout. */
class HttpTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport["send"]>): Promise<void> {
    if (!isJSONRPCRequest(message) || message.method !== "tools/call") return super.send(message, options);
    // After a proper answer the client no longer knows the id, and ignores this one.
    const error = { code: ProtocolErrorCode.InternalError, message: STREAM_LOST };
    const onRequestStreamEnd = () => this.onmessage?.({ jsonrpc: "2.0", id: message.id, error });
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}

/** The connection to one MCP server, made again whenever it is lost. */
export class McpConnection {
  onQuestion?: (params: ElicitRequestParams, signal: AbortSignal) => Promise<ElicitResult>;

  readonly #manifest: AdaptedManifest;
  readonly #log: Logger;
  readonly #url: string | undefined;
  readonly #http: SdkFetch;
  #ways: Way[];
  #client: Promise<Client> | undefined;
  #current: Client | undefined;
  #transport: Transport | undefined;
  #earlyEnds = 0;
  #notBefore = 0;
  #closed = false;

  constructor(manifest: AdaptedManifest, log: Logger) {
    this.#manifest = manifest;
    this.#log = log;
    this.#url = /^https?:\/\//i.test(manifest.mcp ?? "") ? manifest.mcp : undefined;
    this.#http = new SdkFetch(manifest.headers);
    this.#ways = this.#url ? ["auto", "legacy", "sse"] : ["auto", "legacy"];
  }

  client(): Promise<Client> {
    if (!this.#client && (this.#closed || performance.now() < this.#notBefore)) {
      return Promise.reject(new ReachError("SETUP", "The MCP server keeps stopping. See the sidecar's log."));
    }
    this.#client ??= this.#connect().catch((error: unknown) => {
      this.#forget(0);
      throw error;
    });
    return this.#client;
  }

  async probe(): Promise<boolean> {
    if (this.#url && !(await accepts(this.#url))) return false;
    return this.client().then(Boolean, () => false);
  }

  /** The server has lost this client's session. Calls that are under way on it get a moment to hear that too. */
  retire(client: Client): void {
    if (this.#current !== client) return;
    this.#current = undefined;
    this.#client = undefined;
    setTimeout(() => void client.close(), PROBE_TIMEOUT).unref();
  }

  async close(): Promise<void> {
    this.#closed = true;
    if (this.#transport instanceof StreamableHTTPClientTransport) {
      const patience = setTimeout(() => void this.#transport?.close(), 1000);
      await this.#transport.terminateSession().catch(() => undefined);
      clearTimeout(patience);
    }
    await this.#transport?.close();
    await this.#http.close();
  }

  async #connect(): Promise<Client> {
    let problem: string | undefined;
    for (const way of this.#ways) {
      if (this.#closed) break;
      const transport = this.#transportFor(way);
      this.#transport = transport;
      try {
        const client = await this.#open(transport, way);
        this.#ways = [way, ...this.#ways.filter((other) => other !== way)];
        return client;
      } catch (error) {
        await transport.close();
        const own = causeOf(error, isReachError);
        if (own) throw own;
        problem ??= transport instanceof ServerProcess ? transport.lastWords : reasonOf(error);
      }
    }
    const what = this.#url
      ? `${new URL(this.#url).origin} does not answer as an MCP server`
      : "The MCP server did not start";
    const fix = this.#url
      ? "Check its URL, and its credentials under headers."
      : "Check its command, and pass the variables that it needs with env.";
    throw new ReachError("SETUP", `${what}. ${fix} ${problem ?? ""}`.trim());
  }

  #transportFor(way: Way): Transport {
    if (!this.#url) return new ServerProcess(this.#manifest, this.#log);
    const Kind = way === "sse" ? SSEClientTransport : HttpTransport;
    return new Kind(new URL(this.#url), { fetch: this.#http.fetch });
  }

  async #open(transport: Transport, way: Way): Promise<Client> {
    const client = new Client(
      { name: product.name, version: product.version },
      {
        capabilities: { elicitation: { form: {} } },
        versionNegotiation: { mode: way === "auto" ? "auto" : "legacy", probe: { timeoutMs: PROBE_TIMEOUT } },
      },
    );
    client.setRequestHandler(
      "elicitation/create",
      ({ params }, { mcpReq }) => this.onQuestion?.(params, mcpReq.signal) ?? { action: "cancel" },
    );
    await client.connect(transport, { timeout: START_TIMEOUT });
    const since = performance.now();
    this.#current = client;
    // On the oldest transport, the session ends with its one stream.
    client.onerror = (error) => void (error instanceof SseError && client.close());
    client.onclose = () => {
      if (this.#closed || this.#current !== client) return;
      this.#current = undefined;
      this.#forget(performance.now() - since);
      if (transport instanceof ServerProcess)
        this.#log.warn(`The MCP server is being restarted. ${transport.lastWords}`);
      setTimeout(() => void this.probe(), this.#notBefore - performance.now() + 1).unref();
    };
    return client;
  }

  #forget(lived: number): void {
    this.#client = undefined;
    if (lived > STEADY_AFTER) this.#earlyEnds = 0;
    const delay =
      this.#earlyEnds === 0 ? 0 : Math.min(125 * 2 ** this.#earlyEnds, this.#url ? 1000 : LONGEST_RESTART_DELAY);
    this.#earlyEnds++;
    this.#notBefore = performance.now() + delay;
  }
}
