import { headers } from "@nats-io/transport-node";
import { z } from "zod";
import { SPEND_STREAM } from "../broker/layout.js";
import { randomId } from "../broker/random-id.js";
import { patiently, readMessage } from "../broker/stream-reader.js";
import type { Work } from "../protocol/envelope.js";
import { ReachError } from "../protocol/errors.js";
import type { Charge, LedgerEntry } from "../protocol/ledger-entry.js";
import { DEFAULT_TENANT } from "../protocol/options.js";
import { rounded } from "../protocol/statistics.js";
import { subjects } from "../protocol/subjects.js";
import { fromBillionths, toBillionths, type Usage } from "../protocol/usage.js";
import type { Context } from "./context.js";
import type { Job } from "./execution/job.js";
import { entryOf } from "./maps.js";

const counterSchema = z.object({ val: z.coerce.bigint() });

/** Calls must go on without storage, so a count that takes longer than this is skipped. The depth limit still holds. */
const COUNT_PATIENCE = 500;
/** Summed time is stored after one heartbeat. An agent that stays busy waits longer each time, up to this many. */
const MOST_HEARTBEATS = 6;
const MAX_CHARGES = 500;

type LedgerHost = Pick<Context, "broker" | "self" | "settings" | "log">;

/** What work has used. It is counted at the broker, so that all the branches of a delegation tree see one total. */
export class Ledger {
  readonly listeners: ((charge: Charge) => void)[] = [];
  readonly #host: LedgerHost;
  readonly #reported = new WeakSet<Job>();
  readonly #writes = new Set<Promise<unknown>>();
  /** By capability, then by tenant. */
  readonly #time = new Map<string, Map<string, { attempts: number; ms: number }>>();
  #charges = 0;
  #heartbeats = 1;
  #timer: NodeJS.Timeout | undefined;

  constructor(host: LedgerHost) {
    this.#host = host;
  }

  get idle(): boolean {
    return this.#writes.size === 0;
  }

  /** Resolves once what was reported here so far is stored, so that a later check of a budget sees it. */
  async settled(): Promise<void> {
    await Promise.all(this.#writes);
  }

  /** Counts one more piece of work under `root`, and returns the total. */
  async countDescendant(root: string): Promise<number> {
    const fields = headers();
    fields.set("Nats-Incr", "+1");
    try {
      const options = { headers: fields, timeout: COUNT_PATIENCE };
      const reply = await this.#host.broker.nc.request(subjects.descendants(root), undefined, options);
      return Number(counterSchema.parse(reply.json()).val);
    } catch {
      return 0;
    }
  }

  /** Records one report, exactly once however often it has to be sent, and charges it to the budgets above it. */
  async record(job: Job, usage: Usage): Promise<void> {
    this.#reported.add(job);
    const budgets = (job.work.budgets ?? []).filter(({ unit }) => usage[unit]);
    await Promise.all([
      this.#charge(job, { usage }),
      ...budgets.map(({ id, unit }) =>
        this.#store(subjects.spend(id, unit), undefined, toBillionths(usage[unit] ?? 0)),
      ),
    ]);
  }

  /** Adds an attempt's run time. A write for each would cost more than most calls do, so it is summed first. */
  recordTime(job: Job, ms: number): void {
    if (this.#reported.has(job)) return void this.#charge(job, { attempts: 1, run_ms: rounded(ms) });
    const tenants = entryOf(this.#time, job.capability, newMap);
    const sum = entryOf(tenants, job.work.tenant ?? DEFAULT_TENANT, newSum);
    sum.ms += ms;
    if (sum.attempts++ > 0) return;
    if (++this.#charges >= MAX_CHARGES) this.flush();
    if (!this.#timer) this.#flushLater();
  }

  flush(): void {
    const charges = [...this.#time].flatMap(([capability, tenants]) =>
      Array.from(tenants, ([tenant, { attempts, ms }]) => ({ tenant, capability, attempts, run_ms: rounded(ms) })),
    );
    this.#time.clear();
    this.#charges = 0;
    if (charges.length > 0) void this.#enter({ charges });
  }

  /** Refuses work whose tree has used up a budget. */
  async checkBudgets({ budgets = [] }: Pick<Work, "budgets">): Promise<void> {
    for (const { id, amount, unit } of budgets) {
      const counter = await readMessage(this.#host.broker, SPEND_STREAM, { last_by_subj: subjects.spend(id, unit) });
      const spent = counter ? counterSchema.parse(counter.json()).val : 0n;
      if (spent < toBillionths(amount)) continue;
      const detail = `The budget of ${amount} ${unit} is used up: ${fromBillionths(spent)} ${unit} were spent.`;
      throw new ReachError("BUDGET_EXCEEDED", `${detail} Raise \`budget\` to go further.`);
    }
  }

  #flushLater(): void {
    this.#timer = setTimeout(() => {
      const busy = this.#charges > 0;
      this.#heartbeats = busy ? Math.min(this.#heartbeats + 1, MOST_HEARTBEATS) : 1;
      this.#timer = undefined;
      this.flush();
      if (busy) this.#flushLater();
    }, this.#host.settings.heartbeat * this.#heartbeats).unref();
  }

  #charge({ work, capability, attempt }: Job, amounts: Omit<Charge, "tenant" | "capability">): Promise<void> {
    const { trace_id, message_id, tenant = DEFAULT_TENANT } = work;
    const charge = { tenant, capability, ...amounts };
    for (const listener of this.listeners) listener(charge);
    return this.#enter({ work: { trace_id, message_id, attempt }, charges: [charge] });
  }

  #enter(fields: Pick<LedgerEntry, "work" | "charges">): Promise<void> {
    const entry: LedgerEntry = { v: 1, agent: this.#host.self.agent_id, ...fields };
    return this.#store(subjects.usageOf(fields.work?.trace_id ?? "summed"), JSON.stringify(entry));
  }

  async #store(subject: string, body: string | undefined, increment?: bigint): Promise<void> {
    const { broker, log } = this.#host;
    const fields = headers();
    if (increment !== undefined) fields.set("Nats-Incr", `+${increment}`);
    const options = { headers: fields, msgID: randomId() };
    const write = patiently(broker, () => broker.js.publish(subject, body, options)).catch((error: unknown) =>
      log.error({ err: error, subject, entry: body }, "Usage could not be recorded"),
    );
    this.#writes.add(write);
    await write;
    this.#writes.delete(write);
  }
}

const newMap = () => new Map<string, { attempts: number; ms: number }>();
const newSum = () => ({ attempts: 0, ms: 0 });
