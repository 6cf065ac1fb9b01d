import { type Command, Option } from "commander";

export function register(program: Command): void {
  program
    .command("demo")
    .description("start a mesh with example agents, show what it survives, and stay up")
    .option("--once", "check each story and exit")
    .addOption(new Option("--agent <id>", "be one of the demo's agents").hideHelp())
    .action(async ({ once = false, agent }: { once?: boolean; agent?: string }) => {
      if (agent) await (await import("../demo/agent.js")).runAgent(agent);
      else await (await import("../demo/demo.js")).runDemo(once);
    });
}
