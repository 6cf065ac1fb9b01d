import { type Command, Option } from "commander";

export function register(program: Command): void {
  program
    .command("demo")
    .description("start a mesh with example agents, show what it survives, and stay up")
    .option("--once", "check each story and exit")
    .addOption(new Option("--part <name>", "be one of the demo's processes").hideHelp())
    .action(async ({ once = false, part }: { once?: boolean; part?: string }) => {
      if (part) await (await import("../demo/part.js")).playPart(part);
      else await (await import("../demo/demo.js")).runDemo(once);
    });
}
