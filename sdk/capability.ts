import type { z } from "zod";
import type { Context } from "./context.js";
import type { Duration, Json } from "./values.js";

export type Handler<Input = Json, Output = unknown> = (input: Input, ctx: Context) => Output | PromiseLike<Output>;

/** Without a schema there is nothing to infer from. */
type Described<Value> = unknown extends Value ? Json : Value;

export interface CapabilityDefinition<Input = unknown, Output = unknown> {
  handler: NoInfer<Handler<Described<Input>, Output>>;
  /** Checks the payload before the handler sees it. The agent's card shows it as JSON Schema. */
  input?: z.ZodType<Input>;
  /** Checks the handler's result. The agent's card shows it as JSON Schema. */
  output?: z.ZodType<unknown, Output>;
  description?: string;
  /** What a request must satisfy to come here, such as `language=zh` or `text_length<=3000`. */
  constraints?: string | string[];
  /** Safe to repeat, so it is retried and failed over. Default false. */
  idempotent?: boolean;
  /** More urgent work may interrupt it through `ctx.signal`. Implies `idempotent`. */
  preemptible?: boolean;
  /** How long one attempt may run, or `auto` to learn that from past runs. */
  timeout?: Duration;
}

/** Two mapped types, because each can infer only one type per capability. */
export type Capabilities<Inputs, Outputs> = {
  [Name in keyof Inputs]:
    | Handler
    | (Omit<CapabilityDefinition<Inputs[Name], Name extends keyof Outputs ? Outputs[Name] : unknown>, "input"> & {
        input?: z.ZodType<Inputs[Name]>;
      });
} & { [Name in keyof Outputs]: { output?: z.ZodType<unknown, Outputs[Name]> } | CallableFunction };

/** Gives a capability that is defined apart from `connect` the same inferred types. */
export function capability<Input = unknown, Output = unknown>(
  definition: CapabilityDefinition<Input, Output>,
): CapabilityDefinition<Input, Output> {
  return definition;
}
