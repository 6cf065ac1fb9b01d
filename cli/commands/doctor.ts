import type { Command } from "commander";
import { JSON_FLAG } from "../work/flags.js";

export function register(program: Command): void {
  program
    .command("doctor")
    .description("check the broker, credentials, storage, index and agents, and send a smoke task")
    .argument("[trace]", "also name the hop at which this trace breaks; any id that `trace` takes")
    .option("--capability <tag>", "send the smoke task to a real agent with this capability")
    .option("--payload <json>", "the input of that task: JSON, @file, or - for the standard input")
    .option(...JSON_FLAG)
    .action(async (trace: string | undefined, flags) =>
      (await import("../observe/doctor.js")).doctor({ trace, ...flags }),
    );
}
