import { dataOf, messageOf, ReachError } from "../protocol/errors.js";
import { Payload } from "../protocol/payload.js";
import type { Attempt, Link } from "../sidecar/links/link.js";
import type { Backend } from "./backend.js";
import type { Handler } from "./capability.js";
import type { Definition } from "./connect-options.js";
import { Context } from "./context.js";
import { failureOf, PermanentError } from "./handler-errors.js";

/** Runs attempts in this process's handlers, for an embedded sidecar and an attached one alike. */
export class HandlerLink implements Link {
  readonly #handlers = new Map<string, Handler>();
  readonly #opened: Promise<Backend>;
  #backend: Backend | undefined;

  /** Work can arrive while `opened` is pending, and then waits for it. */
  constructor(definitions: Map<string, Definition>, open: (link: Link) => Promise<Backend>) {
    for (const [name, definition] of definitions) this.#handlers.set(name, checked(name, definition));
    this.#opened = open(this).then((backend) => {
      this.#backend = backend;
      return backend;
    });
  }

  get backend(): Promise<Backend> {
    return this.#opened;
  }

  run(attempt: Attempt): Payload | Promise<Payload> {
    if (!this.#backend) return this.#opened.then(() => this.run(attempt), neverOpened);
    const handler = this.#handlers.get(attempt.capability);
    if (!handler) {
      const problem = `${this.#backend.id} has no handler for "${attempt.capability}". Add one, or take it out of the manifest.`;
      throw new ReachError("AGENT_ERROR", problem, { notStarted: true });
    }
    let outcome: unknown;
    try {
      outcome = handler(attempt.input.value, new Context(attempt, this.#backend));
    } catch (thrown) {
      fail(thrown);
    }
    return isThenable(outcome) ? Promise.resolve(outcome).then(toResult, fail) : toResult(outcome);
  }
}

const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";

function fail(thrown: unknown): never {
  throw failureOf(thrown);
}

function neverOpened(error: unknown): never {
  throw new ReachError("AGENT_UNAVAILABLE", messageOf(error), { notStarted: true });
}

function toResult(value: unknown): Payload {
  try {
    return Payload.fromValue(value, "The handler's result");
  } catch (error) {
    const tooLarge = error instanceof ReachError && error.code === "PAYLOAD_TOO_LARGE";
    fail(tooLarge ? error : new PermanentError(messageOf(error)));
  }
}

/** The handler, between its schemas if it has any. */
function checked(name: string, { handler, input, output }: Definition): Handler {
  if (!input && !output) return handler;
  const [theInput, theResult] = [`The input of "${name}"`, `The result of "${name}"`];
  return async (given, ctx) => {
    const result = await handler(input ? dataOf(await input.safeParseAsync(given), theInput) : given, ctx);
    try {
      return output ? dataOf(await output.safeParseAsync(result), theResult) : result;
    } catch (error) {
      // The agent's fault and not the caller's, and the work is done, so a retry would only repeat it.
      throw new PermanentError(messageOf(error));
    }
  };
}
