import type { Command } from "commander";
import { operatorCommand } from "../operator.js";

export function register(program: Command): void {
  operatorCommand(program, "drill", "rehearse the loss of one agent, and report whether and how fast its work moves")
    .argument("<agent>", "its id, such as writer:content:prod-01")
    .option("--yes", "drain the agent for a while; without this, only print the plan")
    .option("--for <duration>", "how long the agent stays drained, up to 10m", "15s")
    .option("--call <capability>", "also send one real call while it is drained")
    .option("--payload <json or @file>", "that call's payload")
    .option("--force", "go on although some of its work has nowhere else to go")
    .action(async (agent, flags) => (await import("../drill/drill.js")).drill(agent, flags));
}
