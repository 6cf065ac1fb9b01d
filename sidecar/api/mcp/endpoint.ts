import type { OutgoingHttpHeaders } from "node:http";
import { type NodeServerResponseLike, toNodeHandler } from "@modelcontextprotocol/node";
import {
  createMcpHandler,
  isInitializeRequest,
  isJSONRPCRequest,
  isLegacyRequest,
  type McpHandlerRequestOptions,
  type McpHttpHandler,
  PARSE_ERROR,
  WebStandardStreamableHTTPServerTransport as SessionTransport,
} from "@modelcontextprotocol/server";
import type { FastifyReply, FastifyRequest } from "fastify";
import { LRUCache } from "lru-cache";
import { randomId } from "../../../broker/random-id.js";
import { messageOf } from "../../../protocol/errors.js";
import { parseMessage, unmaskMessage } from "../../interop/masked-integers.js";
import type { Sidecar } from "../../sidecar.js";
import { SLOW_READER_MS } from "../http/reply.js";
import { payloadOf, queryOf } from "../http/request.js";
import type { OpenCalls } from "../open-calls.js";
import { MeshTools } from "./server.js";
import { type Scope, scopeSchema } from "./tools.js";

const MAX_SESSIONS = 2000;
const MAX_SCOPES = 256;
const SESSION_IDLE_MS = 24 * 3_600_000;

const rpcError = (code: number, message: string) => ({ jsonrpc: "2.0", id: null, error: { code, message } });

/**
 * MCP over streamable HTTP. The current revision has no sessions, so any gateway serves any request. Clients of earlier
 * ones get a session here, because they can cancel, answer and hear of changes only within one.
 */
export class McpEndpoint {
  readonly #sidecar: Sidecar;
  readonly #sessions = new LRUCache<string, SessionTransport>({
    max: MAX_SESSIONS,
    ttl: SESSION_IDLE_MS,
    updateAgeOnGet: true,
    dispose: (transport) => queueMicrotask(() => void transport.close()),
  });
  readonly #scopes = new LRUCache<string, { tools: MeshTools; handler: McpHttpHandler }>({
    max: MAX_SCOPES,
    dispose: ({ tools }) => void tools.close(),
  });

  constructor(sidecar: Sidecar) {
    this.#sidecar = sidecar;
  }

  async serve(request: FastifyRequest, reply: FastifyReply, calls: OpenCalls): Promise<FastifyReply> {
    const scope = queryOf(request, scopeSchema);
    let body: unknown;
    try {
      if (request.method === "POST") body = parseMessage(payloadOf(request, "The request").json);
    } catch (error) {
      return reply.code(400).send(rpcError(PARSE_ERROR, messageOf(error)));
    }
    const fetch = (web: Request, options?: McpHandlerRequestOptions) => this.#route(web, scope, options?.parsedBody);
    const answer = () => toNodeHandler({ fetch })(request.raw, unmasking(reply.hijack()), body);
    await (isJSONRPCRequest(body) && body.method === "tools/call" ? calls.track(answer) : answer());
    return reply;
  }

  async #route(request: Request, scope: Scope, parsedBody: unknown): Promise<Response> {
    const { tools, handler } = this.#scoped(scope);
    if (!(await isLegacyRequest(request, parsedBody))) return handler.fetch(request, { parsedBody });
    const sessionId = request.headers.get("mcp-session-id");
    if (sessionId) {
      const gone = rpcError(-32001, "This gateway has no such session. Initialize again.");
      return (
        this.#sessions.get(sessionId)?.handleRequest(request, { parsedBody }) ?? Response.json(gone, { status: 404 })
      );
    }
    if (!isInitializeRequest(parsedBody)) return handler.fetch(request, { parsedBody });
    const transport: SessionTransport = new SessionTransport({
      sessionIdGenerator: () => randomId(),
      onsessioninitialized: (id) => void this.#sessions.set(id, transport),
      onsessionclosed: (id) => void this.#sessions.delete(id),
    });
    await tools.server(true).connect(transport);
    const response = await transport.handleRequest(request, { parsedBody });
    if (!transport.sessionId) await transport.close();
    return response;
  }

  #scoped(scope: Scope) {
    const key = JSON.stringify(scope);
    let scoped = this.#scopes.get(key);
    if (!scoped) {
      const tools = new MeshTools(this.#sidecar, scope);
      const handler = createMcpHandler(() => tools.server(false));
      tools.onChange(() => handler.notify.toolsChanged());
      scoped = { tools, handler };
      this.#scopes.set(key, scoped);
    }
    return scoped;
  }
}

/** The SDK writes each message as one chunk. */
function unmasking(reply: FastifyReply): NodeServerResponseLike {
  const { raw } = reply;
  return {
    writeHead(status, headers) {
      raw.writeHead(status, { ...(reply.getHeaders() as OutgoingHttpHeaders), ...headers });
      if (headers?.["content-type"] === "text/event-stream") raw.flushHeaders();
    },
    write: (chunk) => raw.write(unmaskMessage(Buffer.from(chunk).toString())),
    end: () => raw.setTimeout(SLOW_READER_MS).end(),
    on: (event, listener) => raw.on(event, listener),
    destroyed: raw.destroyed,
  };
}
