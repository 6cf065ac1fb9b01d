import { isV1JsonRpcMethod } from "@a2a-js/sdk/compat/v0_3";
import { LegacyJsonRpcTransportHandler } from "@a2a-js/sdk/compat/v0_3/server";
import { A2A_ERROR_CODE, VersionNotSupportedError } from "@a2a-js/sdk/errors";
import { JsonRpcTransportHandler, ServerCallContext } from "@a2a-js/sdk/server";
import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { messageOf, ReachError } from "../../../protocol/errors.js";
import { digest } from "../../../protocol/names.js";
import { parseMessage, unmaskMessage } from "../../interop/masked-integers.js";
import type { Api } from "../http/api.js";
import { sendJson } from "../http/reply.js";
import { header, optionsOf, originOf, payloadOf } from "../http/request.js";
import { EventStream } from "../http/sse.js";
import { offeringsOf } from "../offerings.js";
import { cardJson, cardOf, skillIdOf, targetOf, VERSIONS } from "./card.js";
import { MeshHandler } from "./handler.js";

export type A2aRequest = FastifyRequest<{ Params: { skill?: string } }>;

type Answer = { jsonrpc: string } | AsyncGenerator<unknown>;

const headSchema = z
  .object({ id: z.union([z.string(), z.number()]).nullable().catch(null), method: z.string().catch("") })
  .catch({ id: null, method: "" });
const write = (message: unknown): string => unmaskMessage(JSON.stringify(message));

function cardFor(request: A2aRequest, { sidecar }: Api) {
  const { skill } = request.params;
  const offerings = offeringsOf(sidecar, undefined, optionsOf(request)?.tenant);
  const target = skill === undefined ? undefined : targetOf(skill);
  const only = offerings.find(({ kind, name }) => kind === target?.kind && name === target.name);
  const scheme = header(request, "x-forwarded-proto") === "https" ? "https" : "http";
  const path = skill === undefined ? "" : `/${encodeURIComponent(skill)}`;
  const query = request.url.replace(/^[^?]*/, "");
  return { card: cardOf(`${scheme}://${request.headers.host}/a2a${path}${query}`, offerings, only), only, offerings };
}

export function serveCard(request: A2aRequest, reply: FastifyReply, api: Api): FastifyReply {
  const { card, only, offerings } = cardFor(request, api);
  if (request.params.skill !== undefined && !only) {
    const some = offerings.slice(0, 20).map(skillIdOf).join(", ") || "none";
    throw new ReachError("NOT_FOUND", `No skill "${request.params.skill}" is online for this token. Online: ${some}.`);
  }
  const json = JSON.stringify(cardJson(card, header(request, "a2a-version")));
  const etag = `"${digest(json)}"`;
  reply.headers({ etag, "cache-control": "private, no-cache", vary: "a2a-version, origin" });
  return request.headers["if-none-match"] === etag ? reply.code(304).send() : sendJson(reply, json);
}

export async function serveRpc(request: A2aRequest, reply: FastifyReply, api: Api): Promise<FastifyReply> {
  let body: Record<string, unknown>;
  try {
    body = parseMessage(payloadOf(request, "The request").json) as typeof body;
  } catch (error) {
    const problem = { code: A2A_ERROR_CODE.PARSE_ERROR, message: messageOf(error) };
    return sendJson(reply, write({ jsonrpc: "2.0", id: null, error: problem }));
  }
  const { id, method } = headSchema.parse(body);
  // No header means 0.3, but the two versions share no method's name, so a forgotten header does no harm.
  const version =
    header(request, "a2a-version")?.split(".", 2).join(".") ?? (isV1JsonRpcMethod(method) ? "1.0" : "0.3");
  const fail = (error: unknown) => {
    const problem =
      version === "0.3"
        ? LegacyJsonRpcTransportHandler.mapToLegacyJSONRPCError(error)
        : JsonRpcTransportHandler.mapToJSONRPCError(error);
    return write({ jsonrpc: "2.0", id, error: problem });
  };
  if (!VERSIONS.includes(version)) {
    return sendJson(
      reply,
      fail(new VersionNotSupportedError(`A2A ${version} is not served. Use ${VERSIONS.join(" or ")}.`)),
    );
  }
  const handler = new MeshHandler({
    sidecar: api.sidecar,
    origin: originOf(request, api),
    skillId: request.params.skill,
    card: () => cardFor(request, api).card,
    options: (more) => optionsOf(request, more),
  });
  const transport =
    version === "0.3" ? new LegacyJsonRpcTransportHandler(handler) : new JsonRpcTransportHandler(handler);
  const answer = await api.calls.track<Answer>(() =>
    transport.handle(body, new ServerCallContext({ requestedVersion: version })),
  );
  if (!(Symbol.asyncIterator in answer)) return sendJson(reply, write(answer));

  // What is refused before the first event stays a plain JSON-RPC error.
  let first: IteratorResult<unknown>;
  try {
    first = await answer.next();
  } catch (error) {
    return sendJson(reply, fail(error));
  }
  const stream = new EventStream(reply);
  return stream.run(async () => {
    stream.send("message", write(first.value));
    try {
      for await (const event of answer) {
        stream.send("message", write(event));
        await stream.drained();
      }
    } catch (error) {
      stream.send("error", fail(error));
    }
  });
}
