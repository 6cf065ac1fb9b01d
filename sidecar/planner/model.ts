import OpenAI from "openai";
import { z } from "zod";
import { messageOf, parseInput, ReachError } from "../../protocol/errors.js";
import { Payload } from "../../protocol/payload.js";
import type { Job } from "../execution/job.js";
import type { Ledger } from "../ledger.js";

export interface ModelOptions {
  /** Any OpenAI-compatible endpoint. */
  baseUrl: string;
  apiKey: string | undefined;
  model: string;
  /** How often an unusable answer is sent back with its problems. */
  repairs: number;
  /** The most tokens that the model may use for one goal. */
  maxTokens: number;
}

/** The exchange with a model about one goal. Nothing that it says is used before it has been checked. */
export class Conversation {
  readonly #client: OpenAI;
  readonly #options: ModelOptions;
  readonly #job: Job;
  readonly #ledger: Ledger;
  readonly #messages: OpenAI.ChatCompletionMessageParam[];
  #tokens = 0;

  constructor(options: ModelOptions, job: Job, ledger: Ledger, instructions: string) {
    // Local servers take any key, but the client insists on one.
    this.#client = new OpenAI({ baseURL: options.baseUrl, apiKey: options.apiKey ?? "none" });
    this.#options = options;
    this.#job = job;
    this.#ledger = ledger;
    this.#messages = [{ role: "system", content: instructions }];
  }

  /** Asks until the answer fits `schema` and `accept` does not throw INVALID_INPUT, or the repairs are used up. */
  async ask<Answer, Accepted>(
    prompt: string,
    schema: z.ZodType<Answer>,
    accept: (answer: Answer) => Accepted,
  ): Promise<Accepted> {
    const { repairs } = this.#options;
    for (let tries = 0, message = prompt; ; tries++) {
      const text = await this.#complete(message, schema);
      try {
        return accept(parseInput(schema, Payload.fromJson(text, "The answer").value, "The answer"));
      } catch (error) {
        if (!(error instanceof ReachError) || error.code !== "INVALID_INPUT") throw error;
        if (tries >= repairs) {
          const detail = `The model gave no usable answer in ${tries + 1} tries. Reword the goal, or use a stronger model. Last problem: ${error.message}`;
          throw new ReachError("AGENT_ERROR", detail, { retryable: false });
        }
        message = `${error.message}\nAnswer again, in full, with that corrected.`;
      }
    }
  }

  async #complete(content: string, schema: z.ZodType): Promise<string> {
    const { model, maxTokens } = this.#options;
    if (this.#tokens >= maxTokens) {
      const detail = `The planner has used ${this.#tokens} of its ${maxTokens} tokens for one goal. Split the goal, or raise --max-tokens.`;
      throw new ReachError("BUDGET_EXCEEDED", detail);
    }
    await this.#ledger.checkBudgets(this.#job.work);
    this.#messages.push({ role: "user", content });
    const json_schema = { name: "answer", strict: true, schema: z.toJSONSchema(schema) };
    const request = { model, messages: this.#messages, response_format: { type: "json_schema" as const, json_schema } };
    const { choices, usage } = await this.#client.chat.completions
      .create(request, { signal: this.#job.signal, headers: { traceparent: this.#job.traceparent } })
      .catch((error: unknown) => {
        throw failureOf(error);
      });
    if (usage) {
      const { prompt_tokens: input_tokens, completion_tokens: output_tokens } = usage;
      this.#tokens += input_tokens + output_tokens;
      await this.#job.reportUsage({ tokens: input_tokens + output_tokens, input_tokens, output_tokens });
    }
    const text = choices[0]?.message.content ?? "";
    this.#messages.push({ role: "assistant", content: text });
    return text;
  }
}

function failureOf(error: unknown): ReachError {
  const status = error instanceof OpenAI.APIError ? error.status : undefined;
  // Some endpoints quote the key that they refused.
  const cause = status === 401 || status === 403 ? `HTTP ${status}; check OPENAI_API_KEY` : messageOf(error);
  const retryable = status === undefined || status === 408 || status === 429 || status >= 500;
  return new ReachError("AGENT_ERROR", `The planner's model endpoint failed: ${cause}`, { retryable });
}
