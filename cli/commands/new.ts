import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("new")
    .description("write a working agent into a new folder")
    .argument("<folder>", "its last part is the agent's name")
    .option("--python", "write it in Python, not TypeScript")
    .action(async (folder: string, { python }: { python?: boolean }) => {
      const { writeAgent } = await import("../new-agent.js");
      console.log(writeAgent(folder, python ? "python" : "typescript"));
    });
}
