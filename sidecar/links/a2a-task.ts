import { setTimeout as sleep } from "node:timers/promises";
import {
  type Artifact,
  type Message,
  type Part,
  Role,
  SendMessageRequest,
  type StreamResponse,
  type Task,
  TaskState,
  type TaskStatus,
} from "@a2a-js/sdk";
import type { Client } from "@a2a-js/sdk/client";
import { A2A_ERROR_CODE, A2AError, TaskNotFoundError } from "@a2a-js/sdk/errors";
import { z } from "zod";
import { ReachError } from "../../protocol/errors.js";
import { digest } from "../../protocol/names.js";
import { Payload } from "../../protocol/payload.js";
import { partsOf, payloadOfParts, textOf, textPart } from "../interop/a2a-parts.js";
import { payloadOfMasked } from "../interop/masked-integers.js";
import type { Skill } from "./a2a-card.js";
import type { Attempt } from "./link.js";
import { causeOf, isReachError, reasonOf } from "./sdk-fetch.js";

export interface Remote {
  client: Client;
  url: string;
  streams: boolean;
  skill: Skill;
  preemptible: boolean;
}

const FAILED = new Map([
  [TaskState.TASK_STATE_FAILED, "failed"],
  [TaskState.TASK_STATE_REJECTED, "rejected the task"],
  [TaskState.TASK_STATE_CANCELED, "cancelled the task"],
]);
const isOver = (state?: TaskState) => state === TaskState.TASK_STATE_COMPLETED || (!!state && FAILED.has(state));
const isAsking = (state?: TaskState) =>
  state === TaskState.TASK_STATE_INPUT_REQUIRED || state === TaskState.TASK_STATE_AUTH_REQUIRED;

const CANCEL_PATIENCE = 3000;
/** How long an agent that has a task may be out of reach. */
const ABSENCE_PATIENCE = 10_000;
const LONGEST_POLL = 1000;

const memoSchema = z.object({ v: z.literal(1), url: z.string(), task: z.string() });
const textInputSchema = z.strictObject({ text: z.string() });
/** Spares other payloads a parse. */
const STARTS_WITH_TEXT = /^\{\s*"text"/;
const isA2aError = (error: unknown): error is A2AError => error instanceof A2AError;
const isGone = (error: unknown) => causeOf(error, isA2aError) instanceof TaskNotFoundError;

/** One attempt at an A2A agent: starts or resumes its task, and follows it to the end. */
export class RemoteTask {
  readonly #remote: Remote;
  readonly #attempt: Attempt;
  readonly #stop = new AbortController();
  readonly #options: { signal: AbortSignal; serviceParameters: Record<string, string> };
  readonly #asked = new Map<string, number>();
  #id = "";
  #contextId = "";
  #status: TaskStatus | undefined;
  #artifacts = new Map<string, Part[]>();
  /** What the agent last said, which is the result if there is no artifact. */
  #said: Part[] = [];
  #sent = 0;

  constructor(remote: Remote, attempt: Attempt) {
    this.#remote = remote;
    this.#attempt = attempt;
    this.#options = { signal: this.#stop.signal, serviceParameters: { traceparent: attempt.traceparent } };
    attempt.onAbort(() => {
      // A task can only be cancelled by its id, so that is worth a short wait.
      if (this.#id) this.#stop.abort();
      else setTimeout(() => this.#stop.abort(), CANCEL_PATIENCE).unref();
    });
  }

  async run(): Promise<Payload> {
    try {
      if (!(await this.#resume())) await this.#send(this.#attempt.input);
      for (await this.#follow(); isAsking(this.#status?.state); await this.#follow()) await this.#answer();
      return this.#outcome();
    } catch (thrown) {
      const { signal } = this.#attempt;
      const error = signal.aborted ? ReachError.from(signal.reason) : failureOf(thrown);
      if (this.#id && !isOver(this.#status?.state) && !this.#mayResumeAfter(error)) await this.#cancel();
      throw error;
    } finally {
      this.#stop.abort();
    }
  }

  #mayResumeAfter({ code }: ReachError): boolean {
    return this.#attempt.durable && (code === "OUTCOME_UNKNOWN" || (code === "PREEMPTED" && !this.#remote.preemptible));
  }

  /** False if the work is to start afresh. */
  async #resume(): Promise<boolean> {
    const { memo, resumeOnly } = this.#attempt;
    const { url, client } = this.#remote;
    const earlier = memo === undefined ? undefined : memoSchema.safeParse(JSON.parse(memo)).data;
    const task =
      earlier?.url === url &&
      (await client.getTask({ tenant: "", id: earlier.task }, this.#options).catch((error: unknown) => {
        if (isGone(error)) return undefined;
        throw causeOf(error, isReachError)?.notStarted ? error : lost(reasonOf(error));
      }));
    if (!task && resumeOnly) throw lost("it no longer has the task");
    if (!task || (!resumeOnly && FAILED.has(task.status?.state ?? 0))) return false;
    this.#id = task.id;
    this.#attempt.acknowledge();
    await this.#take({ $case: "task", value: task });
    return true;
  }

  async #send(payload: Payload): Promise<void> {
    const { client, streams, skill } = this.#remote;
    const text = STARTS_WITH_TEXT.test(payload.line) ? textInputSchema.safeParse(payload.value).data?.text : undefined;
    const request = SendMessageRequest.fromJSON({
      message: {
        messageId: `${this.#attempt.deliveryId}.${this.#sent++}`,
        role: "ROLE_USER",
        taskId: this.#id,
        contextId: this.#contextId,
        metadata: { skillId: skill.name },
      },
      // The first answer must bring the task's id. A later one that came at once could still show the question.
      configuration: { returnImmediately: !streams && !this.#id },
    });
    if (request.message)
      request.message.parts = text === undefined ? partsOf(payload, skill.textOnly) : [textPart(text)];
    const isAnswer = this.#id !== "";
    this.#status = undefined;
    try {
      await this.#read(client.sendMessageStream(request, this.#options));
    } catch (error) {
      // Once the agent has shown that it has the message, a broken stream only means following the task another way.
      if (this.#id && this.#status) return;
      throw isAnswer && causeOf(error, isReachError)?.notStarted ? lost(reasonOf(error)) : error;
    }
    if (!this.#id && !this.#status) throw lost("it answered with neither a task nor a message");
  }

  /** Returns once the task is over or asks something. */
  async #follow(): Promise<void> {
    const { client, streams } = this.#remote;
    const isSettled = () => isOver(this.#status?.state) || isAsking(this.#status?.state);
    let heardAt = performance.now();
    for (let pause = 10; !isSettled(); pause = Math.min(pause * 2, LONGEST_POLL)) {
      const which = { tenant: "", id: this.#id };
      // An agent may refuse to stream a task again. Reading the task tells whether that matters.
      if (streams) await this.#read(client.resubscribeTask(which, this.#options), true).catch(() => undefined);
      if (!isSettled()) await sleep(pause, undefined, this.#options);
      try {
        await this.#take({ $case: "task", value: await client.getTask(which, this.#options) });
        heardAt = performance.now();
      } catch (error) {
        this.#stop.signal.throwIfAborted();
        if (isGone(error)) throw lost("it no longer has the task");
        if (causeOf(error, isReachError)?.code === "PAYLOAD_TOO_LARGE") throw error;
        if (pause === LONGEST_POLL && performance.now() - heardAt > ABSENCE_PATIENCE) throw lost(reasonOf(error));
        // Chunks may have been missed, so the result must come from the task itself.
        this.#status = undefined;
      }
    }
  }

  async #read(events: AsyncIterable<StreamResponse>, isCurrent = false): Promise<void> {
    for await (const { payload } of events) {
      await this.#take(payload);
      const state = this.#status?.state;
      // The stream that carries an answer may open with the task as it was when it asked.
      if (isOver(state) || (isAsking(state) && (isCurrent || payload?.$case === "statusUpdate"))) return;
    }
  }

  async #take(event: StreamResponse["payload"]): Promise<void> {
    if (!event) return;
    if (event.$case === "message") return this.#takeMessage(event.value);
    const id = event.$case === "task" ? event.value.id : event.value.taskId;
    this.#contextId = event.value.contextId;
    if (!this.#id) {
      this.#id = id;
      this.#attempt.acknowledge();
      await this.#attempt.remember(JSON.stringify({ v: 1, url: this.#remote.url, task: id }));
    }
    if (this.#attempt.signal.aborted) this.#stop.abort();
    this.#stop.signal.throwIfAborted();
    if (event.$case === "task") this.#takeTask(event.value);
    else if (event.$case === "statusUpdate") await this.#takeStatus(event.value.status);
    else if (event.value.artifact) await this.#takeArtifact(event.value.artifact, event.value);
  }

  /** An agent may answer with a message and no task. */
  #takeMessage({ parts }: Message): void {
    this.#said = parts;
    if (!this.#id) this.#status = { state: TaskState.TASK_STATE_COMPLETED, message: undefined, timestamp: undefined };
  }

  #takeTask({ status, artifacts, history }: Task): void {
    this.#status = status;
    if (artifacts.length > 0) this.#artifacts = new Map(artifacts.map(({ artifactId, parts }) => [artifactId, parts]));
    this.#said = (status?.message ?? history.findLast(({ role }) => role === Role.ROLE_AGENT))?.parts ?? this.#said;
  }

  async #takeStatus(status: TaskStatus | undefined): Promise<void> {
    this.#status = status;
    if (!status?.message) return;
    this.#said = status.message.parts;
    if (isOver(status.state) || isAsking(status.state)) return;
    await this.#attempt.emit(Payload.fromLine(`{"status":${payloadOfParts(this.#said).json}}`));
  }

  async #takeArtifact({ artifactId, parts }: Artifact, update: { append: boolean; lastChunk: boolean }): Promise<void> {
    const all = (update.append && this.#artifacts.get(artifactId)) || [];
    for (const part of parts) all.push(part);
    this.#artifacts.set(artifactId, all);
    // An artifact that comes whole is a result, not a chunk.
    if (update.append || !update.lastChunk) await this.#attempt.emit(payloadOfParts(parts));
  }

  async #answer(): Promise<void> {
    const message = this.#status?.message;
    const said = payloadOfParts(message?.parts ?? []);
    const needsAuth = this.#status?.state === TaskState.TASK_STATE_AUTH_REQUIRED;
    const question = needsAuth ? Payload.fromLine(`{"auth_required":true,"message":${said.json}}`) : said;
    if (!this.#attempt.durable) {
      const detail = `The agent asks ${question.json}, and a call cannot wait for an answer. Submit the work as a task.`;
      throw new ReachError("INVALID_INPUT", detail);
    }
    // A later attempt finds the same question under the same id, and so its recorded answer.
    const key = digest(this.#id, message?.messageId ?? "", said.line).slice(0, 8);
    const times = (this.#asked.get(key) ?? 0) + 1;
    this.#asked.set(key, times);
    await this.#send(await this.#attempt.ask(question, times === 1 ? key : `${key}-${times}`));
  }

  #outcome(): Payload {
    const failure = FAILED.get(this.#status?.state ?? 0);
    if (failure) {
      const parts = this.#status?.message?.parts ?? [];
      const reason = (textOf(parts) ?? payloadOfParts(parts).json) || "It gave no reason.";
      const retryable = this.#status?.state !== TaskState.TASK_STATE_CANCELED;
      throw new ReachError("AGENT_ERROR", `The agent ${failure}: ${reason}`, { retryable });
    }
    const artifacts = [...this.#artifacts.values()];
    const texts = artifacts.map(textOf);
    if (texts.length > 1 && !texts.includes(undefined)) return payloadOfMasked(texts.join("\n"));
    return payloadOfParts(artifacts.length > 0 ? artifacts.flat() : this.#said);
  }

  async #cancel(): Promise<void> {
    const options = { ...this.#options, signal: AbortSignal.timeout(CANCEL_PATIENCE) };
    await this.#remote.client.cancelTask({ tenant: "", id: this.#id, metadata: undefined }, options).catch((error) => {
      this.#attempt.log.warn({ remote_task: this.#id }, `The agent did not cancel its task: ${reasonOf(error)}`);
    });
  }
}

const lost = (why: string) =>
  new ReachError("OUTCOME_UNKNOWN", `The A2A agent cannot say how the work ended: ${why.replace(/\.$/, "")}.`);

function failureOf(thrown: unknown): ReachError {
  const own = causeOf(thrown, isReachError);
  if (own) return own;
  const refusal = causeOf(thrown, isA2aError);
  if (!refusal) return lost(reasonOf(thrown));
  const isCallers =
    /INVALID_PARAMS|CONTENT_TYPE/.test(refusal.reason) &&
    Reflect.get(refusal, "envelopeCode") !== A2A_ERROR_CODE.INTERNAL_ERROR;
  return new ReachError(
    isCallers ? "INVALID_INPUT" : "AGENT_ERROR",
    `The agent answered with an error: ${refusal.message}`,
  );
}
