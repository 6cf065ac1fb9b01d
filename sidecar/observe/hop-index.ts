import type { StoredMsg } from "@nats-io/jetstream";
import type { Line } from "../../broker/stream-cursor.js";
import { Follower } from "../../broker/stream-follower.js";
import { readMessage } from "../../broker/stream-reader.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { Context } from "../context.js";
import { readEach } from "../maps.js";
import { type Found, foundSchema, type HopQuery, HopTable, hopQuerySchema } from "./hop-table.js";
import { SharedView } from "./shared-view.js";

export interface HopSource {
  topic: string;
  stream: string;
  subject: string;
  fill(table: HopTable, page: Line[]): void;
}

/** What a hop is searched by, of the things that never change. */
export const factsOf = (work: Work) => ({
  id: work.message_id,
  trace_id: work.trace_id,
  parent_id: work.parent_id,
  capability: work.capability,
  tenant: work.tenant ?? DEFAULT_TENANT,
  caller: work.source_agent,
});

export const unknownPage = (before: string): ReachError =>
  new ReachError(
    "INVALID_INPUT",
    `before: "${before}" is not retained. Pass the previous page's \`next\`, or start again.`,
  );

/** The hops of one stream, searchable. */
export class HopIndex {
  readonly #context: Context;
  readonly #stream: string;
  readonly #follower: Follower;
  readonly #shared: SharedView<HopQuery, Found>;

  constructor(context: Context, { topic, stream, subject, fill }: HopSource) {
    const table = new HopTable();
    this.#context = context;
    this.#stream = stream;
    this.#follower = new Follower(context, stream, subject, {
      take: (page) => fill(table, page),
      trim: (firstSeq) => table.trim(firstSeq),
      clear: () => table.clear(),
    });
    const compute = async (query: HopQuery) => {
      await this.#follower.catchUp();
      return table.find(query, context.clock.now());
    };
    this.#shared = new SharedView(context, { topic, query: hopQuerySchema, answer: foundSchema, compute });
  }

  /** Follows the stream in the background, and answers other sidecars once it has caught up. */
  serve(): void {
    void this.#follower.follow(this.#context.closed, () => this.#shared.serve());
  }

  find(query: HopQuery): Promise<Found> {
    return this.#shared.ask(query);
  }

  /** Each row's latest message, decoded at once so that its payload is not held. Undefined for one that has gone. */
  async read<Item>(rows: Found["rows"], decode: (message: StoredMsg) => Item): Promise<(Item | undefined)[]> {
    return readEach(rows, async ({ seq }) => {
      const message = await readMessage(this.#context.broker, this.#stream, { seq });
      return message && decode(message);
    });
  }
}
