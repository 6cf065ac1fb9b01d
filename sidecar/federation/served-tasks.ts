import {
  BATCH_LENGTH,
  FOLLOW_HOLD,
  type Message,
  type Progress,
  type ReplyOf,
  type RequestOf,
} from "../../protocol/bridge.js";
import { ReachError } from "../../protocol/errors.js";
import type { Payload } from "../../protocol/payload.js";
import { isFinished } from "../../protocol/task.js";
import type { TaskView } from "../requests.js";
import type { Sidecar } from "../sidecar.js";
import { discreet, type Exports } from "./exports.js";

/** A peer's tasks in this mesh. All that is known of them is in their records, so a restart loses nothing. */
export class ServedTasks {
  readonly #sidecar: Sidecar;
  readonly #exports: Exports;

  constructor(sidecar: Sidecar, exports: Exports) {
    this.#sidecar = sidecar;
    this.#exports = exports;
  }

  async inspect(theirs: string): Promise<ReplyOf<"inspect">> {
    const stored = await this.#read(theirs);
    if (!stored || !isFinished(stored.task.state) || stored.task.state === "completed") return { failure: 0 };
    return { failure: stored.seq, usage: stored.task.usage };
  }

  async submit({ work, ttl, failure }: RequestOf<"submit">, input: Payload): Promise<void> {
    const { tasks, context } = this.#sidecar;
    const id = this.#exports.idFor(work.id);
    const stored = await this.#read(work.id);
    // What was accepted may finish, even if it is no longer exported. Its submitter may have died before queueing it.
    if (stored && stored.seq !== failure) return void (await context.store.secure(stored));
    const { options, origin } = this.#exports.admit({
      ...work,
      capability: stored?.task.work.capability ?? work.capability,
    });
    if (stored) await tasks.retry(id).catch(unlessMovedOn);
    else {
      await tasks.submit(work.capability, input, { ...options, ttl }, origin, id).catch((error: unknown) => {
        throw discreet(error);
      });
    }
  }

  /** Whatever is stored after `cursor`. If there is nothing, it waits a while. */
  async follow({ id, cursor }: RequestOf<"follow_task">): Promise<Message<Progress>> {
    const enough = new AbortController();
    const timer = setTimeout(() => enough.abort(), FOLLOW_HOLD);
    const chunks: Payload[] = [];
    let length = 0;
    let news: TaskView | undefined;
    try {
      const events = this.#sidecar.tasks.events(this.#exports.idFor(id), cursor, { signal: enough.signal });
      for await (const event of events) {
        cursor = event.id;
        if (event.type === "chunk") {
          chunks.push(event.chunk);
          length += event.chunk.line.length;
          // This ends only the wait for more.
          enough.abort();
        } else if (isFinished(event.task.state) || event.task.state === "input_required") news = event.task;
        if (news || length >= BATCH_LENGTH) break;
      }
    } catch (error) {
      if (!enough.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
    }
    const ended = news !== undefined && isFinished(news.state);
    const open = (!ended && news?.questions?.filter(({ answer }) => answer === undefined)) || [];
    const error = news?.error && discreet(ReachError.fromInfo(news.error)).toJSON();
    return {
      body: {
        cursor,
        chunks: chunks.length,
        questions: open.map((one) => one.id),
        usage: news?.usage,
        end: ended ? { error } : undefined,
      },
      payloads: [...chunks, ...open.map(({ question }) => question), ...(news?.result ? [news.result] : [])],
    };
  }

  async answer({ id, question }: RequestOf<"answer">, answer: Payload): Promise<void> {
    const asked = (await this.#read(id))?.task.questions?.find((one) => one.id === question);
    if (!asked || asked.answer !== undefined) return;
    await this.#sidecar.tasks.answer(this.#exports.idFor(id), question, answer).catch(unlessMovedOn);
  }

  async cancel(theirs: string): Promise<void> {
    if (await this.#read(theirs)) await this.#sidecar.tasks.cancel(this.#exports.idFor(theirs));
  }

  #read(theirs: string) {
    return this.#sidecar.context.store.read(this.#exports.idFor(theirs));
  }
}

function unlessMovedOn(error: unknown): void {
  if (!(error instanceof ReachError && error.code === "CONFLICT")) throw error;
}
