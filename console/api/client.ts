import { EventSourceParserStream } from "eventsource-parser/stream";
import { token } from "../state/preferences.js";
import { type Params, queryString } from "../state/route.js";
import { Store } from "../state/store.js";
import { type Phrase, t } from "../text/translate.js";
import { parseExact } from "./json.js";

export const ANSWER_MS = 40_000;

/** These answers are large and hold no payloads, so the faster parser will do. */
const REPORTS = /^(?:overview|traces)/;

export interface Problem {
  code: string;
  detail: string;
  trace_id?: string;
}

export class ApiError extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail);
  }
}

export const problemOf = (error: unknown): Problem =>
  error instanceof ApiError ? error.problem : { code: "INTERNAL", detail: String(error) };

/** Whether the last request found no gateway. */
export const isLost = new Store(false);
/** Why the last attempt to sign in failed. */
export const refusal = new Store<Phrase | undefined>(undefined);

export interface RequestOptions {
  method?: "GET" | "POST" | "PUT" | "DELETE";
  query?: Params;
  /** JSON text, sent as it is. */
  body?: string;
  accept?: string;
  signal?: AbortSignal;
}

/** A path whose interpolated parts are escaped: path`tasks/${id}`. */
export const path = (parts: TemplateStringsArray, ...values: string[]): string =>
  String.raw(parts, ...values.map(encodeURIComponent));

function disconnected(): ApiError {
  isLost.set(true);
  return new ApiError({ code: "DISCONNECTED", detail: t("The gateway does not answer.") });
}

/** One slow answer does not show that the gateway is gone: it may be waiting for the broker. */
function failureOf(error: Error): Error {
  if (error.name === "TimeoutError")
    return new ApiError({ code: "TIMEOUT", detail: t("The gateway does not answer.") });
  return error.name === "AbortError" ? error : disconnected();
}

export async function request(route: string, options: RequestOptions = {}): Promise<Response> {
  const { method, query = {}, body, accept = "application/json", signal = AbortSignal.timeout(ANSWER_MS) } = options;
  const used = token.get();
  // A header carries bytes, so a token in any script goes as its UTF-8.
  const authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(used))}`;
  const headers = { authorization, accept };
  const response = await fetch(`v1/${route}${queryString(query)}`, {
    method,
    body,
    headers,
    signal,
    cache: "no-store",
  }).catch((error: Error) => Promise.reject(failureOf(error)));
  // Any other failure is a proxy's, speaking for a gateway that is gone.
  if (!response.ok && !response.headers.get("content-type")?.includes("problem+json")) throw disconnected();
  isLost.set(false);
  if (response.ok) return response;
  if (response.status === 401 && used === token.get()) {
    refusal.set("The gateway refused that token. It may belong to another sidecar or mesh.");
    token.set("");
  }
  throw new ApiError(await response.json());
}

export async function fetchJson<T>(route: string, options?: RequestOptions): Promise<T> {
  const text = await (await request(route, options)).text();
  return (REPORTS.test(route) ? JSON.parse(text) : parseExact(text)) as T;
}

export const post = <T>(route: string, options?: RequestOptions): Promise<T> =>
  fetchJson<T>(route, { method: "POST", ...options });

/** Server-sent events, read with `fetch` because `EventSource` could carry the token only in the URL. */
export async function* events(
  route: string,
  options: RequestOptions,
): AsyncGenerator<{ event?: string; data: unknown }> {
  const { body } = await request(route, { ...options, accept: "text/event-stream" });
  const reader = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
  while (reader) {
    const { value } = await reader
      .read()
      .catch((error) => Promise.reject(options.signal?.aborted ? error : disconnected()));
    if (!value) return;
    const data = parseExact(value.data);
    if (value.event === "error") throw new ApiError(data as Problem);
    yield { event: value.event, data };
  }
}
