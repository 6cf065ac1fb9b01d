import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { CrossingWork } from "../../protocol/bridge.js";
import { ReachError } from "../../protocol/errors.js";
import { DEFAULT_TTL } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import { DEFAULT_ANSWER_WAIT, ttlOf } from "../../protocol/task-machine.js";
import { addUsage, type Usage, usageSchema } from "../../protocol/usage.js";
import { cannotResume } from "../execution/job.js";
import type { Sidecar } from "../sidecar.js";
import type { TaskJob } from "../tasks/task-job.js";
import { type Channel, LinkLost } from "./channel.js";
import { crossingWork, linkDown, relayChunks, remoteError } from "./crossing.js";

const RETRY_PAUSE = 250;
/** Refusals that say nothing about the task. */
const PASSING = new Set(["BROKER_UNAVAILABLE", "BUSY"]);
/** A job that is stopped for any other reason is taken up again, so its remote task must go on. */
const FINAL = new Set(["CANCELLED", "EXPIRED", "TIMEOUT"]);

/** Stored with the task before anything is sent, so that a later attempt knows what may be running. */
const memoSchema = z.object({
  v: z.literal(1),
  bridge: z.string(),
  /** The remote record after which this run begins. */
  failure: z.number(),
  /** How much of the remote usage is in this mesh's books. */
  usage: usageSchema.optional(),
  /** This run's failure was seen, so another attempt means another run. */
  failed: z.boolean().optional(),
});
type Memo = z.output<typeof memoSchema>;

export interface TaskBridge {
  sidecar: Sidecar;
  channel: Channel;
  isLinked(): boolean;
}

/** Runs tasks in the other mesh. Each has one task there, however often it is delivered or retried here. */
export class RemoteTasks {
  readonly #bridge: TaskBridge;
  /** Cancels that have yet to arrive, by task. A retry must not overtake one. */
  readonly #cancels = new Map<string, Promise<unknown>>();

  constructor(bridge: TaskBridge) {
    this.#bridge = bridge;
  }

  async run(job: TaskJob): Promise<Payload> {
    const { sidecar } = this.#bridge;
    const { terms } = job.stored.task;
    const work = crossingWork(sidecar, job, terms);
    // The other mesh times the run. The time in its queue, and without a link, is not the agent's.
    job.deadline += Math.max(ttlOf({ terms }), DEFAULT_TTL);
    await this.#cancels.get(work.id);
    const memo = this.#memoToResume(job) ?? (await this.#prepare(job));
    try {
      await this.#submit(job, work, memo);
      job.acknowledge();
      return await this.#follow(job, memo);
    } catch (error) {
      if (job.abortReason && FINAL.has(job.abortReason.code)) this.#cancel(job);
      throw error;
    }
  }

  #memoToResume({ memo: text = "", resumeOnly }: TaskJob): Memo | undefined {
    const { id } = this.#bridge.sidecar;
    const memo = text.startsWith('{"v":1,"bridge":') ? memoSchema.parse(JSON.parse(text)) : undefined;
    if (memo?.bridge === id) return memo.failed && !resumeOnly ? undefined : memo;
    if (!resumeOnly) return undefined;
    throw cannotResume();
  }

  async #prepare(job: TaskJob): Promise<Memo> {
    const { sidecar, channel, isLinked } = this.#bridge;
    if (!isLinked()) throw linkDown(sidecar.id);
    const isFirst = job.stored.task.generation === 1;
    const past = isFirst
      ? undefined
      : await this.#insist(job.signal, () => channel.ask("inspect", { id: job.messageId }));
    const memo: Memo = { v: 1, bridge: sidecar.id, failure: past?.body.failure ?? 0, usage: past?.body.usage };
    await job.remember(JSON.stringify(memo));
    return memo;
  }

  async #submit(job: TaskJob, work: CrossingWork, { failure }: Memo): Promise<void> {
    const { sidecar, channel } = this.#bridge;
    const { terms, expires_at } = job.stored.task;
    const ttl = () => terms?.ttl && Math.max(1, expires_at - sidecar.clock.now());
    await this.#insist(job.signal, () => channel.ask("submit", { work, ttl: ttl(), failure }, job.input));
  }

  /** A new attempt voids the chunks of the last, so it reads the run from its start. */
  async #follow(job: TaskJob, memo: Memo): Promise<Payload> {
    const { sidecar, channel } = this.#bridge;
    const id = job.messageId;
    const asked = new Set<string>();
    for (let cursor = `${memo.failure}-0`; ; ) {
      const reply = await this.#insist(job.signal, () => untilAborted(job, channel.ask("follow_task", { id, cursor })));
      const { usage, end } = reply.body;
      cursor = reply.body.cursor;
      const { questions, result } = await relayChunks(job, reply);
      const more = excess(usage, memo.usage);
      if (more || end?.error) {
        memo = { ...memo, usage: more ? addUsage(memo.usage, more) : memo.usage, failed: end?.error && true };
        // Both go into one record, so no usage is counted twice.
        await Promise.all([job.remember(JSON.stringify(memo)), more && job.reportUsage(more)]);
      }
      // The task was there, so whatever the error says, it must spend an attempt here.
      if (end?.error) {
        const { code, detail, retryable } = end.error;
        throw remoteError(sidecar.id, { code: code === "PREEMPTED" ? "AGENT_ERROR" : code, detail, retryable });
      }
      if (end) return result;
      for (const { id: name, question } of questions) {
        if (!asked.has(name)) void this.#relayQuestion(job, name, question);
        asked.add(name);
      }
    }
  }

  async #relayQuestion(job: TaskJob, name: string, question: Payload): Promise<void> {
    const { channel } = this.#bridge;
    try {
      const answer = await job.ask(question, name);
      await this.#insist(job.signal, () => channel.ask("answer", { id: job.messageId, question: name }, answer));
    } catch (error) {
      if (job.endedAt !== undefined) return;
      job.log.warn({ err: error }, "Could not pass a question between the meshes");
      this.#cancel(job);
    }
  }

  #cancel({ messageId: id, log }: TaskJob): void {
    const sent = this.#insist(AbortSignal.timeout(DEFAULT_ANSWER_WAIT), () =>
      this.#bridge.channel.ask("cancel_task", { id }),
    )
      .catch((error: unknown) => log.warn({ err: error }, "Could not cancel a task in the other mesh"))
      .finally(() => this.#cancels.delete(id));
    this.#cancels.set(id, sent);
  }

  /** Repeats a request until the other mesh has answered it. */
  async #insist<T>(signal: AbortSignal, request: () => Promise<T>): Promise<T> {
    const { sidecar, isLinked } = this.#bridge;
    for (;;) {
      signal.throwIfAborted();
      sidecar.context.closed.throwIfAborted();
      try {
        if (isLinked()) return await request();
      } catch (error) {
        const refused = error instanceof ReachError && !PASSING.has(error.code);
        if (refused) throw signal.aborted ? signal.reason : remoteError(sidecar.id, error.toJSON());
        if (!(error instanceof ReachError || error instanceof LinkLost)) throw error;
      }
      await sleep(RETRY_PAUSE);
    }
  }
}

function untilAborted<T>(job: TaskJob, request: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    job.onAbort(reject);
    request.then(resolve, reject).finally(() => job.offAbort(reject));
  });
}

function excess(total: Usage = {}, counted: Usage = {}): Usage | undefined {
  const negated = Object.fromEntries(Object.entries(counted).map(([unit, amount]) => [unit, -amount]));
  const more = Object.entries(addUsage(total, negated)).filter(([, amount]) => amount > 0);
  return more.length > 0 ? Object.fromEntries(more) : undefined;
}
