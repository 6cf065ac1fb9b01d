import { MAX_PAYLOAD_BYTES, payloadTooLarge } from "../../protocol/payload.js";
import { fromSubject } from "../../protocol/subjects.js";
import type { HttpClient, Receiver, Transfer } from "./http-client.js";

/** Control messages and probes ask for no work, so a slow answer counts as none. */
const ANSWER_MS = 5000;

/** Gathers a response's body, up to the limit on payloads. */
export class Body {
  #bytes: Buffer = Buffer.alloc(0);
  #length = 0;

  add(chunk: Buffer): void {
    const length = this.#length + chunk.length;
    if (length > MAX_PAYLOAD_BYTES) throw payloadTooLarge();
    if (this.#length === 0) this.#bytes = chunk;
    else {
      if (length > this.#bytes.length)
        this.#bytes = Buffer.concat([this.bytes], Math.min(2 * length, MAX_PAYLOAD_BYTES));
      chunk.copy(this.#bytes, this.#length);
    }
    this.#length = length;
  }

  get bytes(): Buffer {
    return this.#length === this.#bytes.length ? this.#bytes : this.#bytes.subarray(0, this.#length);
  }
}

/** `slow`: the server is there, but did not answer in time. `gone`: the connection failed. */
export type Answer = { status: number; bytes: Buffer } | "slow" | "gone";

/** One URL of an agent, with the headers that every request to it carries. */
export class Endpoint {
  readonly client: HttpClient;
  readonly #path: string;
  readonly #headers: string[];

  constructor(client: HttpClient, url: URL, headers: Record<string, string>) {
    this.client = client;
    this.#path = url.pathname + url.search;
    const all = new Map([["content-type", "application/json"]]);
    if (url.username) {
      const credentials = Buffer.from(fromSubject(`${url.username}:${url.password}`));
      all.set("authorization", `Basic ${credentials.toString("base64")}`);
    }
    for (const [name, value] of Object.entries(headers)) all.set(name.toLowerCase(), value.trim());
    this.#headers = [...all].flat();
  }

  post(body: string, headers: string[], receiver: Receiver): Transfer {
    return this.client.send(
      { method: "POST", path: this.#path, headers: this.#headers.concat(headers), body },
      receiver,
    );
  }

  /** POSTs a control message, or with none GETs the URL. */
  ask(message?: object): Promise<Answer> {
    return new Promise((resolve) => {
      const body = new Body();
      let status = 0;
      const timer = setTimeout(() => {
        resolve("slow");
        transfer.abort(new Error("No answer in time"));
      }, ANSWER_MS).unref();
      const finish = (answer: Answer) => {
        clearTimeout(timer);
        resolve(answer);
      };
      const transfer = this.client.send(
        { method: message ? "POST" : "GET", path: this.#path, headers: this.#headers, body: JSON.stringify(message) },
        {
          head: (given) => {
            status = given;
          },
          data: (chunk) => body.add(chunk),
          end: () => finish({ status, bytes: body.bytes }),
          fail: () => finish("gone"),
        },
      );
    });
  }
}
