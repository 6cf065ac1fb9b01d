import type { Command } from "commander";
import { JSON_FLAG } from "../work/flags.js";

export function register(program: Command): void {
  program
    .command("ping")
    .description("measure the round trip to one agent's sidecar")
    .argument("<agent>", "its id, such as writer:content:prod-01")
    .option(...JSON_FLAG)
    .action(async (agent, flags) => (await import("../work/send.js")).ping(agent, flags));
}
