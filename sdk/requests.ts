import { type ErrorInfo, parseInput, ReachError } from "../protocol/errors.js";
import { Payload } from "../protocol/payload.js";
import type { WorkflowDefinition } from "../protocol/workflow/definition.js";
import type { Attempt } from "../sidecar/links/link.js";
import { type Backend, valueOfOutcome } from "./backend.js";
import { CallStream, type StreamOptions } from "./call-stream.js";
import {
  breakBeforeSchema,
  type CallOptions,
  type Request,
  type RequestOptions,
  type RunOptions,
  readRequest,
  type SubmitOptions,
} from "./request-options.js";
import { type SubmittedTask, TaskHandle } from "./task-handle.js";
import type { Json } from "./values.js";

export type BroadcastOutcome<Result = Json> =
  { agent: string; result: Result; error?: undefined } | { agent: string; result?: undefined; error: ErrorInfo };

/** The ways to send work. A mesh has them, and a handler's `ctx` has them for nested work. */
export class Requests {
  readonly #backend: Backend;
  readonly #parent: Attempt | undefined;

  constructor(backend: Backend, parent?: Attempt) {
    this.#backend = backend;
    this.#parent = parent;
  }

  /** Asks the best agent that offers `capability`, and waits for its result. Nothing is stored. */
  call<Result = Json>(capability: string, payload?: unknown, options?: CallOptions): Promise<Result> {
    // Not `async`: this is the hot path, and that would cost a second promise.
    try {
      const request = readRequest(options, this.#parent);
      return this.#backend
        .call(checkName(capability), Payload.fromValue(payload), request.options, request.origin)
        .then(valueOfOutcome<Result>);
    } catch (error) {
      return this.#refuse(error);
    }
  }

  /** A call whose chunks are read with `for await`. Leaving the loop early cancels it. */
  stream<Chunk = Json, Result = Json>(
    capability: string,
    payload?: unknown,
    options?: StreamOptions,
  ): CallStream<Chunk, Result> {
    return new CallStream((withReader) => this.call(capability, payload, withReader), options);
  }

  /** Calls every agent that matches, and gives each one's outcome. */
  async broadcast<Result = Json>(
    capability: string,
    payload?: unknown,
    options?: RequestOptions,
  ): Promise<BroadcastOutcome<Result>[]> {
    const outcomes = await this.#send(payload, options, (...request) =>
      this.#backend.broadcast(checkName(capability), ...request),
    );
    return outcomes.map((outcome) =>
      "error" in outcome ? outcome : { agent: outcome.agent, result: valueOfOutcome<Result>(outcome) },
    );
  }

  /** Stores a task, and resolves once it is on disk. */
  async submit<Result = Json>(
    capability: string,
    payload?: unknown,
    options?: SubmitOptions,
  ): Promise<SubmittedTask<Result>> {
    if (options && Reflect.get(Object(options), "onChunk")) {
      const problem = "onChunk is for calls. Read a task's chunks with task.events().";
      return this.#refuse(new ReachError("INVALID_INPUT", `The options cannot be used. ${problem}`));
    }
    const receipt = await this.#send(payload, options, (...request) =>
      this.#backend.tasks.submit(checkName(capability), ...request),
    );
    return TaskHandle.submitted(this.#backend, receipt, this.#parent);
  }

  /** Starts a workflow, and resolves once the run is on disk. `workflow` is a definition, its YAML, or a saved name. */
  async run<Result = Json>(
    workflow: WorkflowDefinition | string,
    input?: unknown,
    { breakBefore, ...options }: RunOptions = {},
  ): Promise<SubmittedTask<Result>> {
    const receipt = await this.#send(input, options, (payload, given, origin) => {
      const break_before =
        breakBefore === undefined ? undefined : parseInput(breakBeforeSchema, breakBefore, "breakBefore");
      return this.#backend.runs.start(workflow, payload, { ...given, break_before }, origin);
    });
    return TaskHandle.submitted(this.#backend, receipt, this.#parent);
  }

  /** A handle on a task that was submitted earlier, by anyone. */
  task<Result = Json>(id: string): TaskHandle<Result> {
    return new TaskHandle(this.#backend, id, this.#parent);
  }

  #send<T>(payload: unknown, given: SubmitOptions | undefined, send: (...request: Sent) => Promise<T>): Promise<T> {
    try {
      const { options, origin } = readRequest(given, this.#parent);
      return send(Payload.fromValue(payload), options, origin);
    } catch (error) {
      return this.#refuse(error);
    }
  }

  /** A trace id marks an error as nested work's, so that a handler's slip is not blamed on its caller. */
  #refuse(error: unknown): Promise<never> {
    if (error instanceof ReachError) error.traceId ??= this.#parent?.envelope.trace_id;
    return Promise.reject(error);
  }
}

type Sent = [input: Payload, options: Request["options"], origin: Request["origin"]];

function checkName(capability: unknown): string {
  if (typeof capability === "string") return capability;
  throw new ReachError("INVALID_INPUT", 'The first argument must name a capability, as in call("translate", payload).');
}
