import type { Command } from "commander";
import { KEY_FLAG, workCommand } from "../work/flags.js";

export function register(program: Command): void {
  workCommand(program, "call", "call a capability and print the result")
    .option(...KEY_FLAG)
    .option("--stream", "print chunks as they come")
    .action(async (capability, payload, flags) => (await import("../work/send.js")).call(capability, payload, flags));
}
