import {
  type CallToolResult,
  type Client,
  type ElicitRequestParams,
  type ElicitResult,
  type InputRequiredResult,
  isInputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  SdkHttpError,
  type Tool,
} from "@modelcontextprotocol/client";
import type { Logger } from "../../broker/log.js";
import { messageOf, ReachError } from "../../protocol/errors.js";
import { digest } from "../../protocol/names.js";
import { Payload } from "../../protocol/payload.js";
import { maskedValueOf, payloadOfMasked } from "../interop/masked-integers.js";
import { argumentsSchema, questionIdOf } from "../interop/mcp-content.js";
import { type Adapted, type AdaptedManifest, chooseOffers } from "./adapted.js";
import { statusError } from "./http-answers.js";
import type { Attempt, Link } from "./link.js";
import { McpConnection, STREAM_LOST } from "./mcp-connection.js";
import { causeOf, isReachError, reasonOf } from "./sdk-fetch.js";

/** The attempt's own timeout is the only one. */
const NO_TIMEOUT = 2 ** 31 - 1;
const MAX_ROUNDS = 100;

/** Starts or reaches an MCP server, and links to its tools. */
export async function openMcp(declared: AdaptedManifest, log: Logger): Promise<Adapted> {
  const connection = new McpConnection(declared, log);
  try {
    const client = await connection.client();
    const { tools } = await client.listTools();
    const items = tools
      // Such a tool refuses a plain call.
      .filter(({ execution }) => execution?.taskSupport !== "required")
      .map(({ outputSchema, ...tool }) => ({ ...tool, input_schema: tool.inputSchema, output_schema: outputSchema }));
    const { name, description } = client.getServerVersion() ?? {};
    const { manifest, byTag } = chooseOffers(declared, { name, description, noun: "tool", items }, log);
    return { manifest, link: new McpLink(connection, byTag) };
  } catch (error) {
    await connection.close();
    throw error;
  }
}

interface ToolCall {
  attempt: Attempt;
  /** How often each key has been asked, since a server may use one again. */
  asked: Map<string, number>;
  isAsking: boolean;
  /** Why a question could not be put, which explains the failure that follows. */
  refusal?: ReachError;
}

class McpLink implements Link {
  readonly #connection: McpConnection;
  /** Without output schemas: the mesh checks results itself, and with their integers unmasked. */
  readonly #tools: Map<string, Tool & { output_schema?: unknown }>;
  readonly #calls = new Set<ToolCall>();

  constructor(connection: McpConnection, tools: Map<string, Tool>) {
    this.#connection = connection;
    this.#tools = tools;
    connection.onQuestion = (params, signal) => this.#unaddressedQuestion(params, signal);
  }

  async run(attempt: Attempt, isRepeat = false): Promise<Payload> {
    const tool = this.#tools.get(attempt.capability);
    const given = argumentsSchema.safeParse(maskedValueOf(attempt.input) ?? {}).data;
    if (!tool || !given) {
      throw new ReachError("INVALID_INPUT", `The MCP tool "${attempt.capability}" takes a JSON object of arguments.`);
    }
    const client = await this.#connection.client().catch((error: unknown) => {
      throw new ReachError("AGENT_UNAVAILABLE", messageOf(error), { notStarted: true });
    });
    const call: ToolCall = { attempt, asked: new Map(), isAsking: false };
    this.#calls.add(call);
    try {
      return outcomeOf(await this.#callTool(client, tool, given, call), tool.output_schema !== undefined);
    } catch (error) {
      const isFirstRound = call.asked.size === 0;
      if (!isLostSession(error, client)) throw call.refusal ?? failureOf(error, isFirstRound);
      this.#connection.retire(client);
      if (isRepeat || !isFirstRound) throw failureOf(error, isFirstRound);
    } finally {
      this.#calls.delete(call);
    }
    // The server turned the call away unread.
    return this.run(attempt, true);
  }

  probe(): Promise<boolean> {
    return this.#connection.probe();
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  async #callTool(client: Client, tool: Tool, given: Record<string, unknown>, call: ToolCall): Promise<CallToolResult> {
    const { attempt } = call;
    const params = { name: tool.name, arguments: given, _meta: { traceparent: attempt.traceparent } };
    let answers = {};
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const result: CallToolResult | InputRequiredResult = await client.callTool(
        { ...params, ...answers },
        {
          toolDefinition: tool,
          signal: attempt.signal,
          timeout: NO_TIMEOUT,
          allowInputRequired: true,
          onprogress: ({ progress, total, message }) =>
            void attempt.emit(Payload.fromValue({ progress, total, message })).catch(() => undefined),
        },
      );
      if (!isInputRequiredResult(result)) return result;
      const responses = Object.entries(result.inputRequests ?? {}).map(async ([key, request]) => {
        if (request.method === "elicitation/create") return [key, await ask(call, key, request.params)];
        throw new ReachError("AGENT_ERROR", `The tool needs ${request.method}, which the mesh lacks.`, {
          retryable: false,
        });
      });
      answers = { inputResponses: Object.fromEntries(await Promise.all(responses)), requestState: result.requestState };
    }
    throw new ReachError("AGENT_ERROR", `The tool asked for input ${MAX_ROUNDS} times.`, { retryable: false });
  }

  /** Before 2026-07-28 a question does not say which call it belongs to, and it must never reach another caller. */
  async #unaddressedQuestion(params: ElicitRequestParams, signal: AbortSignal): Promise<ElicitResult> {
    const [call, ...others] = [...this.#calls].filter(({ isAsking }) => !isAsking);
    if (!call || others.length > 0) {
      throw new Error("Several calls are running, so no one can tell whose question this is. Set capacity: 1.");
    }
    const done = () => {
      call.isAsking = false;
    };
    call.isAsking = true;
    signal.addEventListener("abort", done);
    return ask(call, "input", params).finally(done);
  }
}

async function ask(call: ToolCall, key: string, params: ElicitRequestParams): Promise<ElicitResult> {
  const { attempt, asked } = call;
  if (params.mode === "url") return { action: "decline" };
  const { message, requestedSchema } = params;
  if (!attempt.durable) {
    const detail = `The tool asks "${message}", and a call cannot wait for an answer. Submit the work as a task.`;
    call.refusal = new ReachError("INVALID_INPUT", detail);
    throw call.refusal;
  }
  const form = payloadOfMasked({ message, requestedSchema });
  const times = (asked.get(key) ?? 0) + 1;
  asked.set(key, times);
  // A later attempt gets a recorded answer only if it asks the very same.
  const answer = maskedValueOf(await attempt.ask(form, questionIdOf(key, digest(form.line, times).slice(0, 8))));
  if (answer === null) return { action: "decline" };
  // A bare value fills in the form's first field.
  const [field = "answer"] = Object.keys(requestedSchema.properties);
  const content = argumentsSchema.safeParse(answer).data ?? { [field]: answer };
  return { action: "accept", content: content as ElicitResult["content"] };
}

function outcomeOf({ content, structuredContent, isError }: CallToolResult, hasSchema: boolean): Payload {
  const texts = content.flatMap((block) => (block.type === "text" ? [block.text] : []));
  if (isError)
    throw new ReachError("AGENT_ERROR", texts.join("\n") || "The tool failed and gave no reason.", {
      retryable: false,
    });
  const onlyText = texts.length === content.length;
  if (structuredContent !== undefined && (hasSchema || onlyText))
    return payloadOfMasked(structuredContent, "The result");
  if (onlyText && texts.length <= 1) return Payload.fromValue(texts[0] ?? null, "The result");
  return payloadOfMasked({ content, structuredContent }, "The result");
}

/** The spec says 404, and servers written after the SDK's examples say 400. */
const isLostSession = (error: unknown, { transport }: Client): boolean =>
  error instanceof SdkHttpError &&
  transport?.sessionId !== undefined &&
  (error.status === 404 || (error.status === 400 && /session|not initialized/i.test(error.message)));

/** `isFirstRound`: a request that the server turned away was the only one. */
function failureOf(thrown: unknown, isFirstRound: boolean): ReachError {
  const own = causeOf(thrown, isReachError);
  if (own && (isFirstRound || !own.notStarted)) return own;
  if (thrown instanceof ProtocolError && thrown.message !== STREAM_LOST) {
    const code = thrown.code === ProtocolErrorCode.InvalidParams ? "INVALID_INPUT" : "AGENT_ERROR";
    return new ReachError(code, `The MCP server answered with an error: ${thrown.message}`);
  }
  if (thrown instanceof SdkHttpError) return statusError(thrown.status, {}, Buffer.from(thrown.message));
  const detail = `The MCP server was lost during the call (${reasonOf(thrown)}), and no one can say how it ended.`;
  return new ReachError("OUTCOME_UNKNOWN", detail);
}
