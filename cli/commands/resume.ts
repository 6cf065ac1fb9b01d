import type { Command } from "commander";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";

export function register(program: Command): void {
  operatorCommand(program, "resume", "send work to a drained agent again")
    .argument("<agent>", "an agent id, or type:domain for all its instances")
    .action((target: string, flags: JsonFlag) =>
      report(
        flags,
        ({ directory }) => directory.admin("resume", { target }),
        () => say(`${target} is not drained any more.`),
      ),
    );
}
