import type {
  AgentCard,
  CancelTaskRequest,
  GetTaskRequest,
  ListTasksRequest,
  ListTasksResponse,
  Message,
  Part,
  SendMessageRequest,
  StreamResponse,
  SubscribeToTaskRequest,
  Task,
} from "@a2a-js/sdk";
import {
  A2AError,
  ExtendedAgentCardNotConfiguredError,
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import type { A2ARequestHandler } from "@a2a-js/sdk/server";
import { z } from "zod";
import { parseInput, ReachError } from "../../../protocol/errors.js";
import { digest } from "../../../protocol/names.js";
import type { WorkOptions } from "../../../protocol/options.js";
import { Payload } from "../../../protocol/payload.js";
import { isFinished } from "../../../protocol/task.js";
import { partsOf, payloadOfParts } from "../../interop/a2a-parts.js";
import type { Origin, TaskView } from "../../requests.js";
import type { Sidecar } from "../../sidecar.js";
import { start } from "../offerings.js";
import { openQuestions, untilStopped, whenStopped } from "../until-stopped.js";
import { targetOf } from "./card.js";
import { artifactOf, contextOf, metadataOf, STATES, statusOf, taskOf } from "./task.js";

/** What one HTTP request brings. */
export interface Exchange {
  sidecar: Sidecar;
  origin: Origin;
  /** The skill that the URL names. */
  skillId: string | undefined;
  card(): AgentCard;
  /** The URL's options, and `more`. */
  options(more: Record<string, unknown>): WorkOptions | undefined;
}

const DEFAULT_PAGE = 50;
const MAX_PAGE = 100;

const metadataSchema = z.object({
  skillId: z.string().optional(),
  "agent-reach/options": z.record(z.string(), z.unknown()).optional(),
});

/** A2A over the mesh's durable tasks. It keeps nothing, so any gateway can answer for any task. */
export class MeshHandler implements A2ARequestHandler {
  readonly #exchange: Exchange;
  readonly #sidecar: Sidecar;
  readonly #origin: Origin;

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
    this.#sidecar = exchange.sidecar;
    this.#origin = exchange.origin;
  }

  async getAgentCard(): Promise<AgentCard> {
    return this.#exchange.card();
  }

  async sendMessage(request: SendMessageRequest): Promise<Task> {
    const id = await this.#accept(request).catch(refuse);
    if (request.configuration?.returnImmediately) return taskOf(await this.#read(id));
    return taskOf(await whenStopped(this.#sidecar, id, this.#origin).catch(refuse));
  }

  async *sendMessageStream(request: SendMessageRequest): AsyncGenerator<StreamResponse, void, undefined> {
    yield* this.#stream(await this.#read(await this.#accept(request).catch(refuse)));
  }

  async *resubscribe({ id }: SubscribeToTaskRequest): AsyncGenerator<StreamResponse, void, undefined> {
    const task = await this.#read(id);
    if (isFinished(task.state)) throw new UnsupportedOperationError(`The task is ${task.state}. Get it instead.`);
    yield* this.#stream(task);
  }

  async getTask({ id }: GetTaskRequest): Promise<Task> {
    return taskOf(await this.#read(id));
  }

  async cancelTask({ id }: CancelTaskRequest): Promise<Task> {
    await this.#read(id);
    const task = await this.#sidecar.tasks.cancel(id, this.#origin).catch(refuse);
    if (task.state !== "cancelled") throw new TaskNotCancelableError(`The task is already ${task.state}.`);
    return taskOf(task);
  }

  async listTasks(request: ListTasksRequest): Promise<ListTasksResponse> {
    const { contextId, status, pageToken, pageSize = DEFAULT_PAGE, statusTimestampAfter, includeArtifacts } = request;
    const since = statusTimestampAfter ? Date.parse(statusTimestampAfter) : 0;
    if (!(pageSize >= 1 && pageSize <= MAX_PAGE)) throw new RequestMalformedError(`pageSize must be 1 to ${MAX_PAGE}.`);
    if (Number.isNaN(since)) throw new RequestMalformedError("statusTimestampAfter must be an ISO 8601 time.");
    if (!/^(\d{4}-\S+ \S+)?$/.test(pageToken))
      throw new RequestMalformedError("pageToken must come from an earlier page.");
    const { skillId } = this.#exchange;
    const capability = skillId && targetOf(skillId).name;
    const all = await this.#sidecar.tasks
      .list({ limit: Number.MAX_SAFE_INTEGER, capability }, this.#origin)
      .catch(refuse);
    const fitting = all
      .filter((task) => (!contextId || contextOf(task) === contextId) && (!status || STATES[task.state] === status))
      .filter((task) => Date.parse(task.updated_at) >= since)
      .map((task) => ({ task, place: `${task.updated_at} ${task.id}` }))
      .sort((a, b) => (a.place < b.place ? 1 : -1));
    const rest = pageToken ? fitting.filter(({ place }) => place < pageToken) : fitting;
    const page = rest.slice(0, pageSize);
    return {
      tasks: await Promise.all(
        page.map(async ({ task }) => taskOf(includeArtifacts ? await this.#read(task.id) : task)),
      ),
      nextPageToken: rest.length > pageSize ? (page.at(-1)?.place ?? "") : "",
      pageSize,
      totalSize: fitting.length,
    };
  }

  getAuthenticatedExtendedAgentCard = () => Promise.reject(new ExtendedAgentCardNotConfiguredError());
  createTaskPushNotificationConfig = noPush;
  getTaskPushNotificationConfig = noPush;
  listTaskPushNotificationConfigs = noPush;
  deleteTaskPushNotificationConfig = noPush;

  /** Someone else's task looks like none, as the spec asks. */
  #read(id: string): Promise<TaskView> {
    return this.#sidecar.tasks.get(id, this.#origin).catch((error: unknown) => {
      const isHidden = error instanceof ReachError && (error.code === "NOT_FOUND" || error.code === "FORBIDDEN");
      return isHidden
        ? Promise.reject(new TaskNotFoundError(`There is no task "${id}" for this token.`))
        : refuse(error);
    });
  }

  /** Starts a task or answers one, and returns its id. */
  async #accept({ message, metadata, configuration }: SendMessageRequest): Promise<string> {
    if (!message?.messageId || !message.parts.some(({ content }) => content)) {
      throw new RequestMalformedError("message needs a messageId and at least one part.");
    }
    if (configuration?.taskPushNotificationConfig) return noPush();
    if (message.taskId) return this.#answer(message);
    const said = parseInput(metadataSchema, { ...metadata, ...message.metadata }, "The metadata");
    const skillId = this.#exchange.skillId ?? said.skillId;
    if (!skillId) {
      throw new RequestMalformedError('Name a skill: put {"skillId": "…"} in the metadata, or send to /a2a/<skill>.');
    }
    const target = targetOf(skillId);
    const input = this.#inputOf(message.parts, target.name);
    const options = this.#exchange.options({ session: message.contextId || undefined, ...said["agent-reach/options"] });
    // A message that is sent again makes no second task. Hand-written requests reuse ids, so the content counts too.
    const { id: self, directory } = this.#sidecar;
    const sender = directory.isOperator(self) ? "operator" : self;
    const id = digest("a2a", sender, skillId, message.messageId, input.line, JSON.stringify(options ?? {}));
    return (await start(this.#sidecar, target, input, options, this.#origin, id)).id;
  }

  /** Many clients send only text. It is JSON if it is a JSON object, or the one field that a schema requires. */
  #inputOf(parts: Part[], capability: string): Payload {
    const input = payloadOfParts(parts);
    const { text } = input;
    if (text === undefined) return input;
    const { directory } = this.#sidecar;
    const offers = [...directory.offering(capability)].flatMap(({ capabilities }) => capabilities);
    const schema =
      directory.catalog.definitionOf(capability)?.input_schema ??
      offers.find(({ name, input_schema }) => input_schema && directory.matches(capability, name))?.input_schema;
    if (schema && schema.type !== "object") return input;
    try {
      if (text.trimStart().startsWith("{")) return Payload.fromJson(text);
    } catch {
      // It only looked like JSON.
    }
    const [field] = z.tuple([z.string()]).safeParse(schema?.required).data ?? ["text"];
    return Payload.fromValue({ [field]: text });
  }

  async #answer({ taskId, contextId, parts }: Message): Promise<string> {
    const task = await this.#read(taskId);
    if (contextId && contextId !== contextOf(task)) throw new RequestMalformedError("The task has another contextId.");
    const [asked] = openQuestions(task);
    if (!asked) throw new UnsupportedOperationError(`The task is ${task.state} and asks nothing. Send no taskId.`);
    await this.#sidecar.tasks.answer(task.id, asked.id, payloadOfParts(parts), this.#origin);
    return task.id;
  }

  async *#stream(first: TaskView): AsyncGenerator<StreamResponse, void, undefined> {
    const ids = { taskId: first.id, contextId: contextOf(first) };
    const status = (task: TaskView): StreamResponse => ({
      payload: { $case: "statusUpdate", value: { ...ids, status: statusOf(task), metadata: metadataOf(task) } },
    });
    const artifact = (content: Payload, append: boolean, lastChunk: boolean): StreamResponse => ({
      payload: {
        $case: "artifactUpdate",
        value: { ...ids, artifact: artifactOf(partsOf(content)), append, lastChunk, metadata: undefined },
      },
    });
    // A task that ends at once still streams like any other.
    const opening: TaskView = isFinished(first.state) ? { ...first, state: "ack_received", result: undefined } : first;
    yield { payload: { $case: "task", value: taskOf(opening) } };
    let shown = STATES[opening.state];
    let attempt: number | undefined;
    const events = untilStopped(this.#sidecar, first.id, this.#origin);
    try {
      for (;;) {
        const { done, value } = await events.next().catch(refuse);
        if (done) {
          if (value.result) yield artifact(value.result, false, true);
          return yield status(value);
        }
        if (value.type === "chunk") {
          // A new attempt's first chunk replaces the old ones.
          yield artifact(value.chunk, value.attempt === attempt, false);
          attempt = value.attempt;
        } else if (value.task.updated_at >= first.updated_at && !isFinished(value.task.state)) {
          if (STATES[value.task.state] !== shown) yield status(value.task);
          shown = STATES[value.task.state];
        }
      }
    } finally {
      await events.return(first);
    }
  }
}

const noPush = (): Promise<never> => Promise.reject(new PushNotificationNotSupportedError());

function refuse(error: unknown): never {
  if (!(error instanceof ReachError)) throw error;
  const options = {
    message: `${error.code}: ${error.message}`,
    metadata: { code: error.code, retryable: String(error.retryable) },
  };
  throw error.httpStatus < 500 && !error.retryable ? new RequestMalformedError(options) : new A2AError(options);
}
