import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { textOfBody } from "../../../../protocol/http-text.js";
import { Payload } from "../../../../protocol/payload.js";
import { usageReportSchema } from "../../../../protocol/usage.js";
import { jsonOrText, reportedError, resultOf, saysNotStarted } from "../../../links/http-answers.js";
import { attemptIsOver, type Delivery } from "../../../links/http-delivery.js";
import type { RouteDoc, RouteModule } from "../api.js";
import { sendJson } from "../reply.js";
import { bodyOf, bytesOf, payloadOf, queryOf } from "../request.js";
import { anyJson } from "../schemas.js";

export const REPORTS_PATH = "/v1/reports/";

type Report = FastifyRequest<{ Params: { ticket: string } }>;

const askSchema = z.strictObject({ id: z.string().min(1).max(128).optional() });

function chunksOf(request: Report): Payload[] {
  if (!request.headers["content-type"]?.startsWith("application/x-ndjson")) return [payloadOf(request, "The chunk")];
  const lines = textOfBody(bytesOf(request), "The chunk").split("\n");
  return lines.filter((line) => line.trim() !== "").map((line) => Payload.fromJson(line, "The chunk"));
}

/** The ticket in the path stands in for the token, and opens one attempt. */
export const reportRoutes: RouteModule = (app, api) => {
  const deliveryOf = (request: Report): Delivery => {
    const delivery = api.delivery(request.params.ticket);
    if (delivery) return delivery;
    throw attemptIsOver();
  };
  const route = (
    verb: string,
    doc: RouteDoc,
    take: (delivery: Delivery, request: Report) => void | Promise<void> | Promise<Payload>,
  ) =>
    app.post(
      `${REPORTS_PATH}:ticket/${verb}`,
      {
        config: { public: true, doc: { body: anyJson, response: { 204: z.null() }, ...doc } },
        onRequest: async (request: Report) => deliveryOf(request).heard(),
      },
      async (request: Report, reply: FastifyReply) => {
        const answer = await take(deliveryOf(request), request);
        return answer ? sendJson(reply, answer.json) : reply.code(204).send();
      },
    );

  route("complete", { summary: "Report an attempt's result" }, (delivery, request) =>
    // `fetch` labels any string as plain text, so that label does not rule out JSON.
    delivery.finish(
      resultOf(
        bytesOf(request),
        request.headers["content-type"]?.replace(/^text\/plain;charset=UTF-8$/, "") || undefined,
      ),
    ),
  );
  route("fail", { summary: "Report that an attempt failed" }, (delivery, request) =>
    delivery.finish(reportedError(jsonOrText(bytesOf(request).toString()), saysNotStarted(request.headers))),
  );
  route("emit", { summary: "Send one chunk, or one a line as application/x-ndjson" }, async ({ attempt }, request) => {
    await Promise.all(chunksOf(request).map((chunk) => attempt.emit(chunk)));
  });
  route("usage", { summary: "Report tokens and cost", body: usageReportSchema }, ({ attempt }, request) =>
    attempt.reportUsage(bodyOf(request, usageReportSchema, "The usage")),
  );
  route(
    "ask",
    { summary: "Ask a person, and wait for the answer", querystring: askSchema, response: { 200: anyJson } },
    (delivery, request) => delivery.ask(payloadOf(request, "The question"), queryOf(request, askSchema).id),
  );
};
