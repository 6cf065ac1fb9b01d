import { headers, type Msg, type Subscription } from "@nats-io/transport-node";
import { ReachError } from "../../../protocol/errors.js";
import { subjects } from "../../../protocol/subjects.js";
import type { Sidecar } from "../../sidecar.js";
import type { OpenCalls } from "../open-calls.js";
import { problemOf } from "../problem.js";
import { resultHeaders } from "../result-headers.js";
import { optionsOf, originOf, payloadOf, readSubject } from "./request.js";
import { resultFor } from "./results.js";

const QUEUE = "gateways";

interface Reply {
  body: Uint8Array;
  fields?: Record<string, string>;
}

/** Answers `reach.call.*` and `reach.result.*` for stock NATS clients. Gateways share the requests. */
export class PublicSubjects {
  readonly #sidecar: Sidecar;
  readonly #subscriptions: Subscription[];

  constructor(sidecar: Sidecar, calls: OpenCalls) {
    this.#sidecar = sidecar;
    const handlers = {
      call: async (request: Msg) => calls.track(() => this.#call(request)),
      result: async (request: Msg) => ({ body: Buffer.from(await resultFor(sidecar, request)) }),
    };
    this.#subscriptions = (["call", "result"] as const).flatMap((verb) =>
      [subjects.public(verb, ">"), subjects.client("*", verb, ">")].map((subject) =>
        sidecar.broker.listen(subject, (request) => this.#answer(request, handlers[verb](request)), QUEUE),
      ),
    );
  }

  /** Takes no more requests. Those that are on their way are still answered. */
  async close(): Promise<void> {
    if (this.#sidecar.broker.connected) await Promise.allSettled(this.#subscriptions.map((each) => each.drain()));
  }

  async #call(request: Msg): Promise<Reply> {
    const capability = readSubject(request.subject).tail;
    const outcome = await this.#sidecar.call(capability, payloadOf(request), optionsOf(request), originOf(request));
    const raw = outcome.result.raw;
    const fields = { ...resultHeaders(outcome), "Content-Type": raw?.contentType ?? "application/json" };
    return { body: raw?.bytes ?? Buffer.from(outcome.result.line), fields };
  }

  async #answer(request: Msg, reply: Promise<Reply>): Promise<void> {
    try {
      this.#send(request, await reply);
    } catch (thrown) {
      const error = ReachError.from(thrown);
      const fields = {
        "Nats-Service-Error": `${error.code}: ${error.message}`.replace(/\p{Cc}+/gu, " "),
        "Nats-Service-Error-Code": String(error.httpStatus),
        "Content-Type": "application/problem+json",
        ...(error.traceId && { "Reach-Trace-Id": error.traceId }),
      };
      this.#send(request, { body: Buffer.from(problemOf(error)), fields });
    }
  }

  #send({ reply }: Msg, { body, fields = {} }: Reply): void {
    const { nc } = this.#sidecar.broker;
    // The requester chooses the reply subject, and a gateway may write where it may not.
    if (!reply || /^(?:reach\.|\$)/.test(reply) || nc.isClosed()) return;
    const all = headers();
    for (const [name, value] of Object.entries(fields)) all.set(name, value);
    const limit = nc.info?.max_payload ?? 0;
    if (body.length + Buffer.byteLength(String(all)) > limit) {
      throw new ReachError(
        "PAYLOAD_TOO_LARGE",
        `The work ran, but its answer of ${body.length} bytes does not fit in a NATS message of ${limit}. Use the HTTP API, which takes 64 MiB.`,
      );
    }
    nc.publish(reply, body, Object.keys(fields).length > 0 ? { headers: all } : undefined);
  }
}
