import { z } from "zod";
import { cardSchema } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { Payload } from "../../protocol/payload.js";
import type { Origin } from "../../sidecar/requests.js";
import type { Backend, Outcome } from "../backend.js";
import { asJson, errorOfProblem, type HttpClient, type Response } from "./http-client.js";
import { asOutcome, attemptOf, headersOf, outcomesSchema, queryOfOptions, serverEvents } from "./wire.js";

const pongSchema = z.object({ agent: z.string(), ms: z.number(), load: z.number() });
const statusSchema = z.enum([...cardSchema.shape.status.options, "offline"]);
const agentsSchema = z.object({ agents: z.array(cardSchema.extend({ status: statusSchema }).loose()) });

/** Calls and look-ups, through the sidecar's HTTP API. */
export function remoteCalls(http: HttpClient): Pick<Backend, "call" | "broadcast" | "ping" | "agents"> {
  const post = <T>(
    verb: "call" | "broadcast",
    [capability, input, options, origin]: Parameters<Backend["call"]>,
    read: (response: Response) => Promise<T>,
  ) => {
    const path = `/v1/${verb}/${encodeURIComponent(capability)}${queryOfOptions(options)}`;
    const accept = verb === "call" && origin?.onChunk ? "text/event-stream" : undefined;
    const headers = { ...headersOf(origin), accept };
    return http.send(
      { method: "POST", path, headers, body: input.json, signal: origin?.signal },
      read,
      options?.timeout,
    );
  };
  return {
    call(...request) {
      const origin = request[3];
      return post("call", request, origin?.onChunk ? (response) => readStream(response, origin) : asOutcome);
    },
    broadcast: async (...request) => (await post("broadcast", request, asJson(outcomesSchema))).outcomes,
    ping: (agentId) =>
      http.send({ method: "POST", path: `/v1/agents/${encodeURIComponent(agentId)}/ping` }, asJson(pongSchema)),
    agents: async (all) =>
      (await http.send({ method: "GET", path: `/v1/agents?all=${all}` }, asJson(agentsSchema))).agents,
  };
}

async function readStream(response: Response, { onChunk, onRestart }: Origin): Promise<Outcome> {
  let attempt = 1;
  let result: Payload | undefined;
  // Read to the end, so that the connection can be used again.
  for await (const { event, data } of serverEvents(response)) {
    if (event === "error") throw errorOfProblem(data);
    if (event === "attempt") attempt = attemptOf(data);
    try {
      if (event === "attempt") onRestart?.(attempt);
      if (event === "chunk") onChunk?.(Payload.fromLine(data), attempt);
    } catch (thrown) {
      // The reader's own failure, which must not pass for a broken connection.
      throw ReachError.from(thrown);
    }
    if (event === "result") result = Payload.fromLine(data);
  }
  if (!result) throw new Error("the stream ended without a result");
  return { result };
}
