import type { Command } from "commander";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";

export function register(program: Command): void {
  operatorCommand(program, "drain", "send an agent no new work, and let it finish what it has")
    .argument("<agent>", "an agent id, or type:domain for all its instances")
    .action((target: string, flags: JsonFlag) =>
      report(
        flags,
        ({ directory }) => directory.admin("drain", { target }),
        () => say(`${target} takes no new work, also after a restart, until: agent-reach resume ${target}`),
      ),
    );
}
