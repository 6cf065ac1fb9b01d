import {
  CLIENT_CAPABILITIES_META_KEY,
  McpServer,
  ProtocolError,
  ProtocolErrorCode,
  type Server,
} from "@modelcontextprotocol/server";
import { TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { z } from "zod";
import product from "../../../package.json" with { type: "json" };
import { ReachError } from "../../../protocol/errors.js";
import { digest } from "../../../protocol/names.js";
import type { Sidecar } from "../../sidecar.js";
import { taskStoreOf } from "./task-store.js";
import { ToolCall } from "./tool-call.js";
import { failure, type MeshTool, type Scope, toolsOf } from "./tools.js";

/** Agents come and go in bursts, and each notice makes every client list again. */
const NOTICE_DELAY = 100;
const canAskSchema = z.object({ elicitation: z.looseObject({}).refine(({ form, url }) => form || !url) });

/** The mesh's tools for one scope, with the SDK servers that serve them. */
export class MeshTools {
  readonly #sidecar: Sidecar;
  readonly #scope: Scope;
  readonly #listeners = new Set<() => void>();
  readonly #unwatch: () => void;
  #tools = new Map<string, MeshTool>();
  #revision = -1;
  #cancels: Promise<unknown> = Promise.resolve();
  #announced: string;
  #notice: NodeJS.Timeout | undefined;

  constructor(sidecar: Sidecar, scope: Scope) {
    this.#sidecar = sidecar;
    this.#scope = scope;
    this.#announced = this.#fingerprint();
    this.#unwatch = sidecar.directory.onChange(() => {
      this.#notice ??= setTimeout(() => this.#announce(), NOTICE_DELAY).unref();
    });
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** `lasting`: it serves a whole connection and not one request, so it tells its client of changes itself. */
  server(lasting: boolean): Server {
    const { server } = new McpServer(
      { name: product.name, version: product.version },
      {
        extensions: [new TasksExtension(taskStoreOf(this.#sidecar, { caller: this.#scope.caller }))],
        // A person may take as long as the task waits.
        inputRequired: { maxRounds: 100, roundTimeoutMs: 24 * 3_600_000 },
      },
    );
    server.registerCapabilities({ tools: { listChanged: true } });
    server.setRequestHandler("tools/list", () => {
      // This client may see a state that is undone before the notice is due.
      if (this.#notice) this.#announced = "";
      return { tools: this.#list() };
    });
    server.setRequestHandler("tools/call", async ({ params }, context) => {
      const tool = this.#current().get(params.name);
      const declared = Reflect.get(context.mcpReq.envelope ?? {}, CLIENT_CAPABILITIES_META_KEY);
      const canAsk = canAskSchema.safeParse(declared ?? server.getClientCapabilities()).success;
      try {
        const call = new ToolCall(this.#sidecar, this.#scope, context, (cancelled) => this.#awaitCancel(cancelled));
        if (call.isContinuation) return await call.continue(tool?.tool.outputSchema !== undefined);
        if (tool) return await call.begin(tool, params.arguments, canAsk);
      } catch (error) {
        if (error instanceof ReachError) return failure(`${error.code}: ${error.message}`);
        throw error;
      }
      const detail = `There is no tool "${params.name}": its agents are offline, or it is not open to this caller. List the tools again.`;
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, detail);
    });
    if (lasting) server.onclose = this.onChange(() => void server.sendToolListChanged().catch(() => undefined));
    return server;
  }

  /** Resolves once the cancels that clients asked for are stored. */
  async close(): Promise<void> {
    this.#unwatch();
    clearTimeout(this.#notice);
    await this.#cancels;
  }

  #awaitCancel(cancelled: Promise<unknown>): void {
    const warn = (error: unknown) => this.#sidecar.log.warn({ err: error }, "Could not cancel a tool call's task");
    this.#cancels = Promise.all([this.#cancels, cancelled.catch(warn)]).then(() => undefined);
  }

  #current(): Map<string, MeshTool> {
    const { revision } = this.#sidecar.directory;
    if (revision !== this.#revision) this.#tools = toolsOf(this.#sidecar, this.#scope);
    this.#revision = revision;
    return this.#tools;
  }

  #list() {
    return Array.from(this.#current().values(), ({ tool }) => tool);
  }

  #fingerprint(): string {
    return digest(JSON.stringify(this.#list()));
  }

  #announce(): void {
    this.#notice = undefined;
    const now = this.#fingerprint();
    if (now === this.#announced) return;
    this.#announced = now;
    for (const listener of this.#listeners) listener();
  }
}
