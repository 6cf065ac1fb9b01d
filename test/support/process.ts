import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { cleanUp } from "./cleanup.js";
import { until } from "./until.js";

export const CLI = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));

interface LaunchOptions {
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** Written to the process's input, which is then closed. */
  input?: string | Uint8Array;
}

/** Starts a process that is killed when the test ends. */
export function launch(command: string, args: string[], { env, cwd, input }: LaunchOptions = {}) {
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env } });
  const text = { stdout: "", stderr: "", both: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (chunk) => {
      text[name] += chunk;
      text.both += chunk;
    });
  }
  child.stdin.on("error", () => undefined);
  if (input !== undefined) child.stdin.end(input);
  child.on("error", (error) => {
    text.both += error.message;
  });
  let ended = false;
  /** The exit code, or null after a signal. */
  const exited = new Promise<number | null>((resolve) => child.once("close", resolve)).finally(() => {
    ended = true;
  });
  const gone = new Promise((resolve) => child.once("exit", resolve));
  cleanUp(() => child.kill("SIGKILL") && gone);

  return {
    pid: child.pid as number,
    stdin: child.stdin,
    exited,
    output: () => text.both,
    stdout: () => text.stdout,
    stderr: () => text.stderr,
    kill(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
    },
    async waitFor(wanted: RegExp | string): Promise<RegExpMatchArray> {
      const pattern = typeof wanted === "string" ? wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") : wanted;
      await until(() => ended || text.both.match(pattern)).catch(() => undefined);
      const match = text.both.match(pattern);
      if (!match) throw new Error(`${[command, ...args].join(" ")} never printed ${wanted}. It printed:\n${text.both}`);
      return match;
    },
  };
}

export const launchCli = (args: string[], options?: LaunchOptions) => launch(process.execPath, [CLI, ...args], options);

export async function runCli(args: string[], options: LaunchOptions = {}) {
  const cli = launchCli(args, { ...options, input: options.input ?? "" });
  return { code: await cli.exited, stdout: cli.stdout(), stderr: cli.stderr() };
}
