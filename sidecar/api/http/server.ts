import type { IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { type FastifyInstance, type FastifyReply, fastify } from "fastify";
import { randomId } from "../../../broker/random-id.js";
import { messageOf, ReachError } from "../../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES } from "../../../protocol/payload.js";
import { problemOf } from "../problem.js";
import { type Api, NO_SCHEMAS } from "./api.js";
import { checkToken, type GuardOptions, SiteGuard } from "./guard.js";
import { serveOpenApi } from "./openapi.js";
import { replayEncoded } from "./raw-url.js";
import { sendProblem, toReachError } from "./reply.js";
import { ROUTES } from "./routes/index.js";

export interface HttpOptions extends GuardOptions {
  port: number;
  /** The API's address as the agent sees it, if that is not where it listens. */
  reportUrl?: string;
  /** How long a client may take to send its headers, and its whole request. Neither limits the answer. */
  headersMs?: number;
  requestMs?: number;
}

/** Answers that are already on their way get this long to leave. */
const LAST_WRITES_MS = 1000;

export class HttpServer {
  readonly #app: FastifyInstance;
  readonly #options: HttpOptions;
  /** The real one depends on the port, so it is set after `listen`. No one knows this one. */
  token = Buffer.from(randomId());

  constructor(api: Api, options: HttpOptions) {
    this.#options = options;
    const { headersMs = 10_000, requestMs = 120_000 } = options;
    const app = fastify({
      bodyLimit: MAX_PAYLOAD_BYTES,
      requestTimeout: requestMs,
      // Room for the longest idempotency key, percent-encoded.
      http: { headersTimeout: headersMs, connectionsCheckingInterval: headersMs / 10, maxHeaderSize: 65_536 },
      routerOptions: { maxParamLength: 4096, ignoreTrailingSlash: true },
      exposeHeadRoutes: false,
      return503OnClosing: false,
      schemaController: NO_SCHEMAS,
      clientErrorHandler: (cause, socket) => {
        if (!replayEncoded(this.#app.server, cause, socket)) refuseUnreadable(cause, socket);
      },
      frameworkErrors: (error, _request, reply) => void sendProblem(reply as FastifyReply, toReachError(error)),
    });
    this.#app = app;
    app.server.on("checkContinue", (request: IncomingMessage, response: ServerResponse) => {
      if (!(Number(request.headers["content-length"]) > MAX_PAYLOAD_BYTES)) response.writeContinue();
      app.server.emit("request", request, response);
    });
    app.removeAllContentTypeParsers();
    app.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, done) => done(null, body));
    app.setErrorHandler((thrown, request, reply) => {
      const error = toReachError(thrown);
      if (error.code === "INTERNAL" && !api.starting)
        api.sidecar.log.error({ err: thrown }, `${request.routeOptions.url} failed`);
      sendProblem(reply, error);
    });
    this.#guard(api);
    serveOpenApi(app);
    for (const register of ROUTES) register(app, api);
  }

  get port(): number {
    return (this.#app.server.address() as AddressInfo).port;
  }

  /** Resolves to the URL that programs on this machine use. */
  async listen(): Promise<string> {
    const { host, port } = this.#options;
    await this.#app.ready();
    await this.#app.listen({ host, port }).catch((error: NodeJS.ErrnoException) => {
      const detail =
        error.code === "EADDRINUSE"
          ? `Port ${port} on ${host} is taken. Stop what uses it, or choose another with --port.`
          : `Port ${port} on ${host} cannot be used (${messageOf(error)}). Check --host and --port.`;
      throw new ReachError("SETUP", detail);
    });
    const local = { "0.0.0.0": "127.0.0.1", "::": "::1" }[host] ?? host;
    return `http://${local.includes(":") ? `[${local}]` : local}:${this.port}`;
  }

  async close(): Promise<void> {
    const closed = this.#app.close().then(() => true);
    const deadline = performance.now() + LAST_WRITES_MS;
    while (performance.now() < deadline && !(await Promise.race([closed, sleep(10, false)]))) {
      this.#app.server.closeIdleConnections();
    }
    this.#app.server.closeAllConnections();
    await closed;
  }

  #guard(api: Api): void {
    const { reportUrl } = this.#options;
    const sites = new SiteGuard(this.#options, reportUrl ? [new URL(reportUrl).host] : []);
    this.#app.addHook("onRequest", (request, reply, done) => {
      const otherSite = sites.check(request.headers);
      if (otherSite) {
        reply.headers({
          "access-control-allow-origin": otherSite,
          "access-control-expose-headers": "*",
          vary: "origin",
        });
        if (request.method === "OPTIONS") {
          const allowed = { "access-control-allow-methods": "*", "access-control-allow-headers": "authorization, *" };
          return void reply.code(204).headers(allowed).send();
        }
      }
      // Refused here, before a body is read for a caller that has shown no token.
      if (request.is404) {
        const [url = ""] = request.url.split("?");
        const other = ["GET", "POST"].find((method) => this.#app.findRoute({ method, url }));
        const fix = other ? `Use ${other}.` : "/openapi.json lists them.";
        throw new ReachError("NOT_FOUND", `There is no route ${request.method} ${url}. ${fix}`);
      }
      done();
    });
    // Decided once for each route, which is cheaper than reading its options in every request.
    this.#app.addHook("onRoute", (route) => {
      if (route.config?.public) return;
      const authorize = (authorization: string | undefined) => checkToken(authorization, this.token);
      route.onRequest = [
        (request, _reply, done) => {
          const { authorization } = request.headers;
          if (api.starting) return void api.starting.then(() => authorize(authorization)).then(() => done(), done);
          authorize(authorization);
          done();
        },
        ...[route.onRequest ?? []].flat(),
      ];
    });
  }
}

/** For what Node's parser refuses, before there is a request. */
function refuseUnreadable(cause: NodeJS.ErrnoException, socket: Socket): void {
  const [status, detail] = {
    ERR_HTTP_REQUEST_TIMEOUT: [408, "The request took too long to arrive. Send it without pauses."] as const,
    HPE_HEADER_OVERFLOW: [431, "The URL and headers are over the limit of 64 KiB. Move data to the body."] as const,
  }[cause.code ?? ""] ?? [400, `The request is not valid HTTP (${cause.message}). Percent-encode the URL.`];
  const body = problemOf(new ReachError("INVALID_INPUT", detail), status);
  const head = `HTTP/1.1 ${status} Refused\r\nconnection: close\r\ncontent-type: application/problem+json\r\n`;
  if (socket.writable) socket.write(`${head}content-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  socket.destroy();
}
