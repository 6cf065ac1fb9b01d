import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import type { FastifyRequest } from "fastify";
import type { z } from "zod";
import { parseInput, ReachError } from "../../../protocol/errors.js";
import { fromHeaderValue, payloadFromBody } from "../../../protocol/http-text.js";
import { type WorkOptions, workOptionsSchema } from "../../../protocol/options.js";
import { Payload } from "../../../protocol/payload.js";
import { readTrace } from "../../../protocol/trace.js";
import type { Origin } from "../../requests.js";
import { LIST_OPTIONS } from "../list-options.js";
import type { Api } from "./api.js";

const NO_BYTES = Buffer.alloc(0);
const signals = new WeakMap<Socket, AbortSignal>();

/** Aborts when the client disconnects. One signal serves all the requests of a connection, which keeps calls cheap. */
export function disconnectSignal({ socket }: FastifyRequest): AbortSignal {
  let signal = signals.get(socket);
  if (!signal) {
    const controller = new AbortController();
    const abort = () => controller.abort(new ReachError("CANCELLED", "The caller disconnected."));
    if (socket.destroyed) abort();
    else socket.once("close", abort);
    signal = controller.signal;
    setMaxListeners(0, signal);
    signals.set(socket, signal);
  }
  return signal;
}

export function header(request: FastifyRequest, name: string): string | undefined {
  const value = request.headers[name];
  return typeof value === "string" && value !== "" ? fromHeaderValue(value) : undefined;
}

/** The caller is always this sidecar's own member. A parent must be work that it holds. */
export function originOf(request: FastifyRequest, api: Api): Origin {
  const parent = header(request, "reach-parent");
  const traceparent = header(request, "traceparent");
  const traceId = header(request, "x-trace-id");
  return {
    parent: parent === undefined ? undefined : api.sidecar.held(parent),
    trace: traceparent || traceId ? readTrace(traceparent, traceId) : undefined,
    signal: disconnectSignal(request),
  };
}

/** `what` is the deed, such as "Draining an agent". */
export function requireOperator({ sidecar }: Api, what: string): void {
  if (sidecar.directory.isOperator(sidecar.id)) return;
  throw new ReachError("FORBIDDEN", `${what} takes operator rights, which an agent's token lacks. Use a gateway.`);
}

/** Bodies reach handlers as bytes, whatever their type. */
export const bytesOf = ({ body }: FastifyRequest): Buffer => (Buffer.isBuffer(body) ? body : NO_BYTES);

export const payloadOf = (request: FastifyRequest, what?: string): Payload => payloadFromBody(bytesOf(request), what);

export const bodyOf = <T>(request: FastifyRequest, schema: z.ZodType<T>, what = "The body"): T =>
  parseInput(schema, payloadOf(request, what).value, what);

export const queryOf = <T>(request: FastifyRequest, schema: z.ZodType<T>): T =>
  parseInput(schema, request.query, "The query");

/** The options of a call or a task, from the query and the Idempotency-Key header. `more` comes from the body. */
export function optionsOf(request: FastifyRequest, more?: Record<string, unknown>): WorkOptions | undefined {
  const key = header(request, "idempotency-key");
  if (key === undefined && !more && !request.url.includes("?")) return undefined;
  const given = new Map<string, unknown>();
  const attributes = new Map<string, unknown>();
  const add = (to: Map<string, unknown>, name: string, value: unknown) => {
    if (value === undefined) return;
    if (to.has(name) && String(to.get(name)) !== String(value)) {
      throw new ReachError("INVALID_INPUT", `${name} is given twice, with different values. Remove one.`);
    }
    to.set(name, value);
  };
  for (const [name, value] of Object.entries(request.query ?? {})) {
    if (LIST_OPTIONS.has(name)) add(given, name, value);
    else if (name.startsWith("attr."))
      for (const one of [value].flat()) add(attributes, name.slice("attr.".length), one);
    else if (name !== "attributes") for (const one of [value].flat()) add(given, name, one);
    else {
      const all = parseInput(
        workOptionsSchema,
        { attributes: Payload.fromJson(String(value), name).value },
        "The options",
      );
      for (const [attribute, item] of Object.entries(all.attributes ?? {})) add(attributes, attribute, item);
    }
  }
  add(given, "idempotency_key", key);
  for (const [name, value] of Object.entries(more ?? {})) add(given, name, value);
  if (attributes.size > 0) given.set("attributes", Object.fromEntries(attributes));
  return parseInput(workOptionsSchema, Object.fromEntries(given), "The options");
}
