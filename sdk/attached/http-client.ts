import { setTimeout as sleep } from "node:timers/promises";
import { Agent, type Dispatcher } from "undici";
import { z } from "zod";
import { errorInfoSchema, messageOf, ReachError } from "../../protocol/errors.js";
import { parseJson } from "../../protocol/json.js";

/** How long a sidecar may be away, while it starts or restarts, before a request gives up. */
const PATIENCE_MS = 15_000;
export const RETRY_PAUSE_MS = 100;
const NEVER_SENT = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "EHOSTUNREACH", "UND_ERR_CONNECT_TIMEOUT"]);

export type Response = Dispatcher.ResponseData;

export interface HttpRequest {
  method: "GET" | "POST" | "PUT";
  /** With its query. */
  path: string;
  headers?: Record<string, string | undefined>;
  body?: string;
  signal?: AbortSignal;
}

/** The connection failed, so the sidecar gave no answer. */
class SidecarGone extends ReachError {}

/** The sidecar is down, or is starting or stopping. */
export const isAway = (error: unknown): error is ReachError =>
  error instanceof SidecarGone || (error instanceof ReachError && error.code === "BROKER_UNAVAILABLE");

const problemSchema = errorInfoSchema.extend({ trace_id: z.string().optional() });

export function errorOfProblem(text: string, status?: number): ReachError {
  let problem: z.output<typeof problemSchema>;
  try {
    problem = problemSchema.parse(parseJson(text));
  } catch {
    const answer = `${status ?? "an error"} "${text.slice(0, 100)}"`;
    return new ReachError("SETUP", `REACH_SIDECAR_URL answered ${answer}. Check that it names a sidecar.`);
  }
  const error = ReachError.fromInfo(problem);
  error.traceId = problem.trace_id;
  return error;
}

/** Requests to the sidecar beside this process. Only the mesh's own timeouts limit a wait. */
export class HttpClient {
  readonly url: URL;
  readonly #authorization: string;
  readonly #dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
  #closed = false;

  constructor(url: URL, token: string) {
    this.url = url;
    this.#authorization = `Bearer ${token}`;
  }

  /** Sends once, and gives the answer to `read`. Any failure, of the reading too, is a ReachError. */
  async once<T>(request: HttpRequest, read: (response: Response) => Promise<T>): Promise<T> {
    const headers = { ...request.headers, authorization: this.#authorization };
    try {
      const response = await this.#dispatcher.request({ ...request, origin: this.url.origin, headers });
      if (response.statusCode >= 300) throw errorOfProblem(await response.body.text(), response.statusCode);
      return await read(response);
    } catch (error) {
      throw this.explain(error, request.signal);
    }
  }

  /** Like `once`, but waits out a sidecar that is away. A POST that may have arrived is not sent again. */
  async send<T>(request: HttpRequest, read: (response: Response) => Promise<T>, ms = PATIENCE_MS): Promise<T> {
    let awaySince: number | undefined;
    for (;;) {
      const sentAt = performance.now();
      try {
        return await this.once(request, read);
      } catch (error) {
        if (!isAway(error) || !(error.notStarted || request.method !== "POST")) throw error;
        const wasBack = error.code === "OUTCOME_UNKNOWN" && performance.now() - sentAt > 1000;
        if (awaySince === undefined || wasBack) awaySince = performance.now();
        if (performance.now() - awaySince > ms) throw error;
        await sleep(RETRY_PAUSE_MS);
      }
    }
  }

  /** Gives a failure of the connection its code. */
  explain(error: unknown, signal: AbortSignal | undefined): ReachError {
    if (error instanceof ReachError) return error;
    if (signal?.aborted) return new ReachError("CANCELLED", "The caller cancelled it.", { cause: signal.reason });
    if (this.#closed) return new ReachError("CANCELLED", "This connection to the mesh is closed. Connect again.");
    if (error instanceof z.ZodError || error instanceof SyntaxError) return errorOfProblem(error.message, 200);
    const where = `The sidecar at ${this.url.origin}`;
    if (NEVER_SENT.has(Object(error).code)) {
      const detail = `${where} cannot be reached (${messageOf(error)}). Start it, or correct REACH_SIDECAR_URL.`;
      return new SidecarGone("AGENT_UNAVAILABLE", detail, { cause: error, notStarted: true });
    }
    const detail = `${where} broke off (${messageOf(error)}), so the work may or may not have run. To make a repeat safe, give it an idempotencyKey.`;
    return new SidecarGone("OUTCOME_UNKNOWN", detail, { cause: error });
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#dispatcher.destroy();
  }
}

export const asJson =
  <T>(schema: z.ZodType<T>) =>
  async (response: Response): Promise<T> =>
    schema.parse(parseJson(await response.body.text()));

export const discard = (response: Response): Promise<void> => response.body.dump();
