import type { Command } from "commander";
import { collect, JSON_FLAG, KEY_FLAG, PAYLOAD_HELP } from "../work/flags.js";

export function register(program: Command): void {
  program
    .command("run")
    .description("run a workflow, show its steps as they go, and print its output")
    .argument("<workflow>", "a YAML or JSON file, or a saved workflow as name or name@version")
    .argument("[input]", PAYLOAD_HELP)
    .option("--input <input>", "the same, as an option")
    .option("--break-before <step>", "pause before this step (repeatable)", collect)
    .option("-d, --detach", "print the run's id, and do not wait")
    .option("-p, --priority <priority>", "1 to 10, low, normal or high")
    .option(...KEY_FLAG)
    .option("--timeout <duration>", "how long the whole run may take")
    .option("--delay <duration>", "do not start before this has passed")
    .option("--ttl <duration>", "how long a step may wait to start, or for an approval")
    .option("--retries <count>", "the default for steps")
    .option("--backoff <durations>", "the default for steps, such as 1s,5s")
    .option("--tenant <name>", "the tenant that the run belongs to")
    .option("--budget <amount>", "the most that it may spend, such as 5USD or 20000tokens")
    .option("--callback <url>", "post the outcome here")
    .option("--trace-id <id>", "continue this trace")
    .option(...JSON_FLAG)
    .action(async (workflow, input, flags) => (await import("../workflows/runs.js")).start(workflow, input, flags));
}
