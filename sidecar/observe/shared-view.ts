import { z } from "zod";
import { errorInfoSchema, ReachError } from "../../protocol/errors.js";
import { ANY_ADDRESS, subjects } from "../../protocol/subjects.js";
import type { Context } from "../context.js";

const GATEWAY_PATIENCE = 15_000;

const requestSchema = z.object({ v: z.literal(1), query: z.unknown() });
/** With neither field, the answer did not fit in a message. */
const replySchema = z.object({ v: z.literal(1), answer: z.unknown().optional(), error: errorInfoSchema.optional() });

interface Definition<Query, Answer> {
  topic: string;
  query: z.ZodType<Query>;
  answer: z.ZodType<Answer>;
  compute(query: Query): Promise<Answer>;
}

/**
 * A view takes long to build, so a command, an agent or a gateway that is still building its own asks a gateway that has
 * one. It uses its own only if there is none.
 */
export class SharedView<Query, Answer> {
  readonly #context: Context;
  readonly #definition: Definition<Query, Answer>;
  #serving = false;

  constructor(context: Context, definition: Definition<Query, Answer>) {
    this.#context = context;
    this.#definition = definition;
  }

  async ask(query: Query): Promise<Answer> {
    const { broker, address } = this.#context;
    const { topic, answer: answerSchema, compute } = this.#definition;
    if (this.#serving || !broker.connected) return compute(query);
    const reply = await broker.nc
      .request(subjects.gossip(topic, address), JSON.stringify({ v: 1, query }), { timeout: GATEWAY_PATIENCE })
      .catch(() => undefined);
    const { answer, error } = reply ? replySchema.parse(reply.json()) : {};
    if (error) throw ReachError.fromInfo(error);
    return answer === undefined ? compute(query) : answerSchema.parse(answer);
  }

  serve(): void {
    const { broker } = this.#context;
    const { topic, query, compute } = this.#definition;
    this.#serving = true;
    broker.listen(
      subjects.gossip(topic, ANY_ADDRESS),
      async (request) => {
        const reply = await compute(query.parse(requestSchema.parse(request.json()).query)).then(
          (answer) => JSON.stringify({ v: 1, answer }),
          (error: unknown) => JSON.stringify({ v: 1, error: ReachError.from(error) }),
        );
        const fits = Buffer.byteLength(reply) <= (broker.nc.info?.max_payload ?? 0);
        broker.answer(request, fits ? reply : JSON.stringify({ v: 1 }));
      },
      "gateways",
    );
  }
}
