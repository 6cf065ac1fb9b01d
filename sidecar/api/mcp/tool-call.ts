import {
  type CallToolResult,
  type InputRequiredResult,
  inputRequired,
  ProtocolError,
  ProtocolErrorCode,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { declaresTasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { z } from "zod";
import { parseInput, ReachError } from "../../../protocol/errors.js";
import { workOptionsSchema } from "../../../protocol/options.js";
import type { Payload } from "../../../protocol/payload.js";
import { isFinished } from "../../../protocol/task.js";
import { readTrace } from "../../../protocol/trace.js";
import { keyOfQuestion, progressSchema } from "../../interop/mcp-content.js";
import type { Origin, TaskView } from "../../requests.js";
import type { Sidecar } from "../../sidecar.js";
import { start } from "../offerings.js";
import { openQuestions, whenStopped } from "../until-stopped.js";
import { applyResponses, requestsFor, textOfQuestion } from "./questions.js";
import { handleOf } from "./task-store.js";
import { failure, inputOf, type MeshTool, resultOf, type Scope } from "./tools.js";

/** A client that can poll gets a task's handle only for work that takes longer than this. */
const QUICK_MS = 1000;
const OPTIONS_KEY = "agent-reach/options";

/** What a client brings back with its answers. It needs no signature: a task is open only to its own callers. */
const stateSchema = z.strictObject({
  v: z.literal(1),
  task: z.string(),
  /** How many chunks have been reported, and the last figure. */
  chunks: z.number(),
  progress: z.number(),
  /** False for a keyed task that someone else started, which is not this client's to cancel. */
  own: z.boolean(),
  /** The questions that were put, so that a round that is sent twice cannot answer later ones. */
  asked: z.array(z.string()).optional(),
});
type State = z.output<typeof stateSchema>;

/** One round of a tool call. It runs as a task, so that it can ask questions and outlive this gateway. */
export class ToolCall {
  readonly #sidecar: Sidecar;
  readonly #context: ServerContext;
  readonly #scope: Scope;
  readonly #origin: Origin;
  readonly #onCancel: (cancelled: Promise<unknown>) => void;

  constructor(sidecar: Sidecar, scope: Scope, context: ServerContext, onCancel: (cancelled: Promise<unknown>) => void) {
    this.#onCancel = onCancel;
    this.#sidecar = sidecar;
    this.#scope = scope;
    this.#context = context;
    const { _meta, signal } = context.mcpReq;
    const header = (name: string) => context.http?.req?.headers.get(name) ?? undefined;
    const traceparent = typeof _meta?.traceparent === "string" ? _meta.traceparent : header("traceparent");
    const parent = header("reach-parent");
    this.#origin = {
      caller: scope.caller,
      signal,
      trace: readTrace(traceparent, header("x-trace-id")),
      parent: parent ? sidecar.held(parent) : undefined,
    };
  }

  get isContinuation(): boolean {
    return this.#context.mcpReq.requestState() !== undefined;
  }

  async begin(
    { offering, tool }: MeshTool,
    given: Record<string, unknown> | undefined,
    canAsk: boolean,
  ): Promise<CallToolResult | InputRequiredResult> {
    const sidecar = this.#sidecar;
    const polls = declaresTasksExtension(this.#context);
    const own = parseInput(workOptionsSchema, this.#context.mcpReq._meta?.[OPTIONS_KEY] ?? {}, OPTIONS_KEY);
    // Work that someone waits for must not start hours later.
    const ttl = polls || offering.kind === "workflow" ? undefined : sidecar.settings.timeout;
    const options = { ttl, ...own, tenant: this.#scope.tenant ?? own.tenant };
    const { id, duplicate } = await start(sidecar, offering, inputOf(offering, given), options, this.#origin);
    const hasSchema = tool.outputSchema !== undefined;
    if (!polls) return this.#follow({ v: 1, task: id, chunks: 0, progress: -1, own: !duplicate }, hasSchema, canAsk);
    const task = await sidecar.tasks.wait(id, QUICK_MS, this.#origin).finally(() => {
      // The client never got a handle to cancel by.
      if (this.#origin.signal?.aborted && !duplicate) this.#cancel(id);
    });
    return isFinished(task.state) ? resultOf(task, hasSchema) : { content: [], resultType: "task", ...handleOf(task) };
  }

  async continue(hasSchema: boolean): Promise<CallToolResult | InputRequiredResult> {
    let state: State;
    try {
      state = stateSchema.parse(JSON.parse(String(this.#context.mcpReq.requestState())));
      await this.#sidecar.tasks.get(state.task, this.#origin);
    } catch (error) {
      if (error instanceof ReachError && error.retryable) throw error;
      throw new ProtocolError(
        ProtocolErrorCode.InvalidParams,
        "Invalid or expired requestState. Call the tool afresh.",
      );
    }
    return this.#follow(state, hasSchema, true);
  }

  async #follow(state: State, hasSchema: boolean, canAsk: boolean): Promise<CallToolResult | InputRequiredResult> {
    const sidecar = this.#sidecar;
    const { signal, inputResponses, envelope } = this.#context.mcpReq;
    const cancel = () => state.own && this.#cancel(state.task);
    if (signal.aborted) cancel();
    else signal.addEventListener("abort", cancel, { once: true });

    let task = await this.#report(state);
    const questions = task.questions?.filter(({ id }) => state.asked?.includes(id) ?? true);
    if (
      inputResponses &&
      (await applyResponses(sidecar, { ...task, questions }, inputResponses, keyOfQuestion, this.#origin))
    ) {
      task = await this.#report(state);
    }
    const open = openQuestions(task);
    const [asked] = open;
    state.asked = open.map(({ id }) => id);
    // An older client's request stays open while it answers, and can be cancelled meanwhile.
    if (envelope || !asked || !canAsk) signal.removeEventListener("abort", cancel);
    if (!asked) return resultOf(task, hasSchema);
    if (canAsk)
      return inputRequired({ inputRequests: requestsFor(task, keyOfQuestion), requestState: JSON.stringify(state) });
    return failure(
      `The task ${task.id} waits for an answer, which this client cannot give: ${textOfQuestion(asked)}\nAnswer it with \`agent-reach task answer ${task.id}\`, or cancel it. Calling the tool again starts another task.`,
    );
  }

  #cancel(id: string): void {
    this.#onCancel(this.#sidecar.tasks.cancel(id, { caller: this.#scope.caller }));
  }

  /** Follows the task until it stops, and reports each new chunk as progress. */
  #report(state: State): Promise<TaskView> {
    let seen = 0;
    return whenStopped(this.#sidecar, state.task, this.#origin, async (event) => {
      if (event.type !== "chunk" || ++seen <= state.chunks) return;
      state.chunks = seen;
      await this.#notify(event.chunk, state);
    });
  }

  async #notify(chunk: Payload, state: State): Promise<void> {
    const { _meta, notify } = this.#context.mcpReq;
    const progressToken = _meta?.progressToken;
    if (progressToken === undefined) return;
    const message = chunk.text ?? chunk.json;
    const report = progressSchema.safeParse(chunk.value).data ?? { progress: Math.max(state.progress, 0) + 1, message };
    // Progress may only rise, but a new attempt starts again.
    if (report.progress <= state.progress) return;
    state.progress = report.progress;
    // A client that has dropped its stream may come back for the result.
    await notify({ method: "notifications/progress", params: { progressToken, ...report } }).catch(() => undefined);
  }
}
