import { MsgHdrsImpl } from "@nats-io/transport-node";
import { z } from "zod";
import type { Broker } from "./connection.js";
import { randomId } from "./random-id.js";

export interface Write {
  subject: string;
  body: string;
  /** Compare and set: the subject's last sequence, or 0 for none. */
  expect?: number;
  /** Our own names and values, never a user's text. */
  headers?: Record<string, string>;
  /** For the claim of a step that has no queue entry. One chore for the whole batch stands in for those. */
  standby?: { id: string; owner: string };
}

const ackSchema = z.object({
  seq: z.number().default(0),
  error: z.object({ code: z.number(), err_code: z.number().default(0), description: z.string() }).optional(),
});
export type Ack = z.output<typeof ackSchema>;

const OPEN_PATIENCE = 250;
const COMMIT_PATIENCE = 3000;

/** Headers that are written as text. Setting them one by one costs more than the rest of a publish. */
class HeaderLines extends MsgHdrsImpl {
  readonly #lines: string;

  constructor(lines: string) {
    super();
    this.#lines = lines;
  }

  override encode(): Uint8Array {
    return Buffer.from(`NATS/1.0\r\n${this.#lines}\r\n`);
  }
}

/** One trip to the stream: a lone write, or several as an atomic batch. */
export class Batch {
  readonly #broker: Broker;
  readonly #id = randomId(16);
  #sent = 0;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  /**
   * Sends all but the last of at least two writes, and resolves when the broker has set the batch up. That is most of a
   * batch's cost, and writes that come meanwhile can still join. A failure here shows at the commit.
   */
  async open(writes: Write[]): Promise<void> {
    const [first] = writes;
    if (!first || !this.#broker.connected) return;
    const opened = this.#request(first, this.#nextInBatch(), OPEN_PATIENCE).catch(() => undefined);
    this.#stage(writes);
    await opened;
  }

  /** `writes` begins with those given to `open`. */
  async commit(writes: Write[]): Promise<Ack> {
    const last = writes.at(-1);
    if (!last || !this.#broker.connected) throw new Error("not connected");
    this.#stage(writes);
    const lines = writes.length > 1 ? `${this.#nextInBatch()}Nats-Batch-Commit: 1\r\n` : "";
    return ackSchema.parse((await this.#request(last, lines, COMMIT_PATIENCE)).json());
  }

  #stage(writes: Write[]): void {
    for (const write of writes.slice(this.#sent, -1)) {
      const headers = headersOf(write, this.#nextInBatch());
      this.#broker.nc.publish(write.subject, Buffer.from(write.body), { headers });
    }
  }

  #request(write: Write, lines: string, timeout: number) {
    return this.#broker.nc.request(write.subject, Buffer.from(write.body), {
      headers: headersOf(write, lines),
      timeout,
    });
  }

  #nextInBatch(): string {
    return `Nats-Batch-Id: ${this.#id}\r\nNats-Batch-Sequence: ${++this.#sent}\r\n`;
  }
}

function headersOf({ headers, expect }: Write, batchLines: string): HeaderLines | undefined {
  let lines = batchLines;
  for (const name in headers) lines += `${name}: ${headers[name]}\r\n`;
  if (expect !== undefined) lines += `Nats-Expected-Last-Subject-Sequence: ${expect}\r\n`;
  return lines === "" ? undefined : new HeaderLines(lines);
}
