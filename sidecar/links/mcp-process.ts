import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type JSONRPCMessage,
  parseJSONRPCMessage,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import type { Logger } from "../../broker/log.js";
import { readLines } from "../interop/lines.js";
import { parseMessage, unmaskMessage } from "../interop/masked-integers.js";
import type { AdaptedManifest } from "./adapted.js";
import { MAX_MESSAGE_LENGTH } from "./sdk-fetch.js";

const ALSO_INHERITED = ["LANG", "LC_ALL", "TZ", "TMPDIR"];
const EXIT_PATIENCE = 1000;
const KEPT_OUTPUT = 1000;
const HAS_GROUPS = process.platform !== "win32";

/**
 * An MCP server as a child process. The SDK's own transport would round 64-bit integers, and would stop only the
 * launcher of a command such as `npx server`.
 */
export class ServerProcess implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** How it ended and what it last wrote, for an error. */
  lastWords = "";

  readonly #manifest: AdaptedManifest;
  readonly #log: Logger;
  #child: ChildProcessWithoutNullStreams | undefined;
  #closed: Promise<unknown> | undefined;

  constructor(manifest: AdaptedManifest, log: Logger) {
    this.#manifest = manifest;
    this.#log = log;
  }

  // By these two the SDK knows a stdio transport, on which silence means an older server.
  get pid(): number | undefined {
    return this.#child?.pid;
  }

  get stderr(): NodeJS.ReadableStream | undefined {
    return this.#child?.stderr;
  }

  async start(): Promise<void> {
    const { mcp: command = "", env: named, cwd } = this.#manifest;
    // The sidecar's environment holds the mesh's credentials, so the server gets only what is named.
    const inherited = Object.fromEntries(ALSO_INHERITED.map((name) => [name, process.env[name]]));
    const env = { ...getDefaultEnvironment(), ...inherited, ...named };
    const child = spawn(command, { shell: true, cwd, env, detached: HAS_GROUPS, windowsHide: true });
    this.#child = child;
    child.stdin.on("error", () => undefined);
    const killGroup = () => this.#signal("SIGKILL");
    process.once("exit", killGroup);
    child.once("exit", killGroup);
    this.#closed = new Promise<void>((resolve) =>
      child.once("close", (code, signal) => {
        this.#child = undefined;
        process.off("exit", killGroup);
        this.lastWords = `It ended with ${signal ?? `exit code ${code}`}. ${this.lastWords}`.trim();
        setImmediate(() => resolve(this.onclose?.()));
      }),
    );
    const stop = () => {
      this.lastWords = "It was stopped, because its answer is over the limit of 64 MiB.";
      this.#signal("SIGKILL");
    };
    readLines(child.stdout, MAX_MESSAGE_LENGTH, (line) => this.#receive(line), stop);
    createInterface({ input: child.stderr }).on("line", (line) => this.#note(line));
    await once(child, "spawn");
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (!this.#child) throw new Error("The server is not running.");
    this.#child.stdin.write(unmaskMessage(serializeMessage(message)));
  }

  async close(): Promise<void> {
    this.#child?.stdin.end();
    for (const signal of ["SIGTERM", "SIGKILL"] as const) {
      await Promise.race([this.#closed, sleep(EXIT_PATIENCE, undefined, { ref: false })]);
      this.#signal(signal);
    }
  }

  #receive(line: string): void {
    let message: JSONRPCMessage;
    try {
      message = parseJSONRPCMessage(parseMessage(line));
    } catch {
      // Servers print banners where they should not.
      this.#note(line);
      return;
    }
    // The SDK takes a result at once but a notification later, so in one turn it would drop the last progress.
    setImmediate(() => this.onmessage?.(message));
  }

  #note(line: string): void {
    this.lastWords = `${this.lastWords}\n${line}`.trim().slice(-KEPT_OUTPUT);
    this.#log.info({ from: "mcp-server" }, line.slice(0, KEPT_OUTPUT));
  }

  #signal(signal: NodeJS.Signals): void {
    const pid = this.#child?.pid;
    try {
      if (pid) process.kill(HAS_GROUPS ? -pid : pid, signal);
    } catch {
      // It has already gone.
    }
  }
}
