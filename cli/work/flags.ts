import type { Command } from "commander";

export interface WorkFlags extends Record<string, unknown> {
  json?: boolean;
  attr?: string[];
  idempotencyKey?: string;
  traceId?: string;
  traceparent?: string;
}

export const collect = (value: string, earlier: string[] = []) => [...earlier, value];

export const JSON_FLAG = ["--json", "print JSON, for scripts"] as const;
export const PAYLOAD_HELP = "JSON, @file, or - for the standard input";

/** A command that sends work, with the arguments and options that all such commands share. */
export function workCommand(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("<capability>", "a tag, an alias, an intent or a partial tag such as report.*")
    .argument("[payload]", PAYLOAD_HELP)
    .option("-p, --priority <priority>", "1 to 10, low, normal or high")
    .option("--timeout <duration>", "a call's whole wait, or one attempt of a task, such as 30s")
    .option("--retries <count>", "repeat work that may have started")
    .option("--backoff <durations>", "the pauses before retries, such as 1s,5s")
    .option("--requires <tag>", "another tag that the agent must offer (repeatable)", collect)
    .option("--prefers <tag>", "a tag that raises an agent's score (repeatable)", collect)
    .option("--attr <name=value>", "a value for the agents' constraints (repeatable)", collect)
    .option("--target <agent>", "the only agent that may take the work")
    .option("--profile <name>", "how candidates are scored")
    .option("--session <key>", "keep work with this key on one agent")
    .option("--tenant <name>", "the tenant that the work belongs to")
    .option("--budget <amount>", "the most that it may spend, such as 5USD or 20000tokens")
    .option("--trace-id <id>", "continue this trace")
    .option("--traceparent <header>", "continue this W3C trace")
    .option(...JSON_FLAG);
}

export const KEY_FLAG = ["-k, --idempotency-key <key>", "one key gives one task, however often it is sent"] as const;
