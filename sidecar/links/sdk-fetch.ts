import { createParser } from "eventsource-parser";
import { Agent, fetch as request } from "undici";
import { messageOf, ReachError } from "../../protocol/errors.js";
import { MAX_PAYLOAD_BYTES, payloadTooLarge } from "../../protocol/payload.js";
import { maskMessage, unmaskMessage } from "../interop/masked-integers.js";
import { HttpClient, IDLE_MS } from "./http-client.js";

/** Room for the largest payload as both text and structure, which is how MCP servers send it. */
export const MAX_MESSAGE_LENGTH = 2.5 * MAX_PAYLOAD_BYTES;
const CONNECT_FAILURE = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;

/** The `fetch` that an SDK gets for one agent: no time limits of its own, the manifest's headers, and exact integers. */
export class SdkFetch {
  readonly #headers: Record<string, string>;
  readonly #dispatcher = new Agent({
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: IDLE_MS,
    keepAliveMaxTimeout: IDLE_MS,
    connect: { autoSelectFamily: true },
  });

  constructor(headers: Record<string, string> = {}) {
    this.#headers = headers;
  }

  readonly fetch = async (address: string | URL | Request, init: RequestInit = {}): Promise<Response> => {
    const url = new URL(address instanceof Request ? address.url : address);
    const headers = new Headers(init.headers);
    for (const [name, value] of Object.entries(this.#headers)) headers.set(name, value);
    const response = await request(url, {
      method: init.method,
      headers: [...headers],
      body: typeof init.body === "string" ? unmaskMessage(init.body) : undefined,
      signal: init.signal,
      // The headers are for this address alone.
      redirect: "manual",
      dispatcher: this.#dispatcher,
    }).catch((error: unknown) => {
      const { cause } = error as { cause?: NodeJS.ErrnoException };
      if (!CONNECT_FAILURE.test(cause?.code ?? "") && cause?.syscall !== "connect") throw error;
      const detail = `Nothing answers at ${url.origin} (${cause?.code}). Start the agent, or correct its address.`;
      throw new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true });
    });
    const isStream = response.headers.get("content-type")?.startsWith("text/event-stream");
    const body = response.body?.pipeThrough(isStream ? maskingEvents() : maskingWhole());
    const { status, statusText } = response;
    return new Response(body, { status, statusText, headers: [...response.headers] });
  };

  async close(): Promise<void> {
    await this.#dispatcher.destroy();
  }
}

export const accepts = (url: string): Promise<boolean> => new HttpClient(url).accepts();

/** SDKs wrap what `fetch` throws. */
export function causeOf<T>(error: unknown, isWanted: (each: unknown) => each is T): T | undefined {
  if (isWanted(error)) return error;
  if (!(error instanceof Error)) return undefined;
  return causeOf(error.cause ?? (error as { data?: { cause?: unknown } }).data?.cause, isWanted);
}

export const isReachError = (error: unknown): error is ReachError => error instanceof ReachError;

/** `fetch` says only "fetch failed" or "terminated", and keeps the reason in `cause`. */
export const reasonOf = (error: unknown): string =>
  error instanceof TypeError && error.cause ? messageOf(error.cause) : messageOf(error);

// These work on bytes, because Node's TextEncoderStream copies its text one character at a time.

function maskingWhole(): TransformStream<Uint8Array, Uint8Array> {
  const pieces: Uint8Array[] = [];
  let length = 0;
  return new TransformStream({
    transform(piece) {
      pieces.push(piece);
      length += piece.length;
      if (length > MAX_MESSAGE_LENGTH) throw payloadTooLarge();
    },
    flush: (out) => out.enqueue(Buffer.from(maskMessage(new TextDecoder().decode(Buffer.concat(pieces))))),
  });
}

function maskingEvents(): TransformStream<Uint8Array, Uint8Array> {
  const decoder = new TextDecoder();
  let parser: ReturnType<typeof createParser>;
  return new TransformStream({
    start(out) {
      const write = (text: string) => out.enqueue(Buffer.from(text));
      parser = createParser({
        maxBufferSize: MAX_MESSAGE_LENGTH,
        onError: ({ type }) => type === "max-buffer-size-exceeded" && out.error(payloadTooLarge()),
        onRetry: (ms) => write(`retry: ${ms}\n`),
        onEvent({ id, event, data }) {
          const head = `${id === undefined ? "" : `id: ${id}\n`}${event ? `event: ${event}\n` : ""}`;
          write(`${head}data: ${maskMessage(data).replaceAll("\n", " ")}\n\n`);
        },
      });
    },
    transform: (piece) => parser.feed(decoder.decode(piece, { stream: true })),
  });
}
