import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { errorInfoSchema } from "../../../../protocol/errors.js";
import { type Payload, stringifyWithPayloads } from "../../../../protocol/payload.js";
import type { Origin } from "../../../requests.js";
import { listWithPayloads } from "../../task-json.js";
import { type Api, documented, type RouteModule } from "../api.js";
import { sendJson, sendResult } from "../reply.js";
import { optionsOf, originOf, payloadOf } from "../request.js";
import { anyJson, optionsQuerySchema } from "../schemas.js";
import { EventStream, wantsEvents } from "../sse.js";

type ForCapability = { Params: { capability: string } };

const outcomesSchema = z.object({
  outcomes: z.array(z.object({ agent: z.string(), result: anyJson.optional(), error: errorInfoSchema.optional() })),
});

export const callRoutes: RouteModule = (app, api) => {
  const work = { querystring: optionsQuerySchema, body: anyJson };

  app.post<ForCapability>(
    "/v1/call/:capability",
    documented({ summary: "Call a capability. With Accept: text/event-stream, get its chunks too", ...work }),
    (request, reply) => {
      if (wantsEvents(request)) return streamCall(request, reply, api);
      call(request, api, originOf(request, api))
        .then((outcome) => void sendResult(reply, outcome))
        .catch((error: unknown) => void reply.send(error));
      return undefined;
    },
  );

  app.post<ForCapability>(
    "/v1/broadcast/:capability",
    documented({ summary: "Call every agent that matches", ...work, response: { 200: outcomesSchema } }),
    async (request, reply) => {
      const { capability } = request.params;
      const all = await api.calls.track(() =>
        api.sidecar.broadcast(capability, payloadOf(request), optionsOf(request), originOf(request, api)),
      );
      return sendJson(reply, stringifyWithPayloads({ outcomes: listWithPayloads(all) }));
    },
  );
};

const call = (request: FastifyRequest<ForCapability>, api: Api, origin: Origin) =>
  api.calls.track(() => api.sidecar.call(request.params.capability, payloadOf(request), optionsOf(request), origin));

function streamCall(request: FastifyRequest<ForCapability>, reply: FastifyReply, api: Api): Promise<FastifyReply> {
  const stream = new EventStream(reply);
  const onChunk = (chunk: Payload) => stream.send("chunk", chunk.json);
  const onRestart = (attempt: number) => stream.send("attempt", JSON.stringify({ attempt }));
  return stream.run(async () => {
    const origin = { ...originOf(request, api), onChunk, onRestart };
    const outcome = await call(request, api, origin);
    const { agent, messageId: message_id, traceId: trace_id, sampled, usage } = outcome;
    stream.send("meta", JSON.stringify({ agent, message_id, trace_id, sampled, usage }));
    stream.send("result", outcome.result.json);
  });
}
