import { headers } from "@nats-io/transport-node";
import { z } from "zod";
import type { Broker } from "../broker/connection.js";
import { SPEND_STREAM } from "../broker/layout.js";
import { randomId } from "../broker/random-id.js";
import { patiently, readMessage } from "../broker/stream-reader.js";
import type { Work } from "../protocol/envelope.js";
import { ReachError } from "../protocol/errors.js";
import { DEFAULT_TENANT } from "../protocol/options.js";
import { subjects } from "../protocol/subjects.js";
import { toBillionths, type Usage } from "../protocol/usage.js";

const counterSchema = z.object({ val: z.coerce.bigint() });

/** Calls must go on without storage, so a count that takes longer than this is skipped. The depth limit still holds. */
const COUNT_PATIENCE = 500;

/** What a delegation tree has used, counted at the broker so that all its branches see one total. */
export class Ledger {
  readonly #broker: Broker;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  /** Counts one more piece of work under `root`, and returns the total. */
  async countDescendant(root: string): Promise<number> {
    const fields = headers();
    fields.set("Nats-Incr", "+1");
    try {
      const options = { headers: fields, timeout: COUNT_PATIENCE };
      const reply = await this.#broker.nc.request(subjects.descendants(root), undefined, options);
      return Number(counterSchema.parse(reply.json()).val);
    } catch {
      return 0;
    }
  }

  /** Records one report, exactly once however often it has to be sent, and charges it to the budgets above it. */
  async record(work: Work, agent: string, attempt: number, usage: Usage): Promise<void> {
    const { message_id, trace_id, capability, tenant = DEFAULT_TENANT } = work;
    const report = JSON.stringify({ v: 1, message_id, trace_id, capability, tenant, agent, attempt, usage });
    const charges = (work.budgets ?? []).filter(({ unit }) => usage[unit]);
    await Promise.all([
      this.#store(subjects.usage, report),
      ...charges.map(({ id, unit }) =>
        this.#store(subjects.spend(id, unit), undefined, toBillionths(usage[unit] ?? 0)),
      ),
    ]);
  }

  /** Refuses work whose tree has used up a budget. */
  async checkBudgets({ budgets = [] }: Pick<Work, "budgets">): Promise<void> {
    for (const { id, amount, unit } of budgets) {
      const counter = await readMessage(this.#broker, SPEND_STREAM, { last_by_subj: subjects.spend(id, unit) });
      const spent = counter ? counterSchema.parse(counter.json()).val : 0n;
      if (spent < toBillionths(amount)) continue;
      const detail = `The budget of ${amount} ${unit} is used up: ${Number(`${spent}e-9`)} ${unit} were spent.`;
      throw new ReachError("BUDGET_EXCEEDED", `${detail} Raise \`budget\` to go further.`);
    }
  }

  #store(subject: string, body: string | undefined, increment?: bigint): Promise<unknown> {
    const fields = headers();
    if (increment !== undefined) fields.set("Nats-Incr", `+${increment}`);
    const options = { headers: fields, msgID: randomId() };
    return patiently(this.#broker, () => this.#broker.js.publish(subject, body, options));
  }
}
