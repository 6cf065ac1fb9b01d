import type { Command } from "commander";
import { KEY_FLAG, workCommand } from "../work/flags.js";

export function register(program: Command): void {
  workCommand(program, "submit", "store a durable task and print its id")
    .option(...KEY_FLAG)
    .option("--delay <duration>", "do not start before this has passed")
    .option("--ttl <duration>", "how long it may wait to start (default 24h)")
    .option("--callback <url>", "post the outcome here")
    .option("-w, --wait", "wait for the task and print its result")
    .option("--wait-for <duration>", "the same, but give up after this long")
    .action(async (capability, payload, flags) => (await import("../work/send.js")).submit(capability, payload, flags));
}
