import type { Command } from "commander";
import type { Capability } from "../../protocol/card.js";
import { printJson, printTable } from "../output.js";
import { JSON_FLAG } from "../work/flags.js";

const describe = ({ name, constraints }: Capability): string =>
  constraints.length > 0 ? `${name} (${constraints.join(", ")})` : name;

export function register(program: Command): void {
  program
    .command("agents")
    .description("list the agents that are online")
    .option(...JSON_FLAG)
    .action(async ({ json }: { json?: boolean }) => {
      const { withSidecar } = await import("../with-sidecar.js");
      await withSidecar(({ directory }) => {
        const agents = directory.cards().toSorted((a, b) => a.agent_id.localeCompare(b.agent_id));
        if (json) return printJson({ agents });
        if (agents.length === 0)
          return console.log("No agent is online. Start one with: agent-reach sidecar agent.yaml");
        printTable(
          ["AGENT", "STATUS", "VERSION", "TIER", "CAPACITY", "CAPABILITIES"],
          agents.map((card) => [
            card.agent_id,
            card.status === "active" && !directory.takesWork(card) ? "drained" : card.status,
            card.version,
            card.tier,
            card.capacity,
            card.capabilities.map(describe).join(", "),
          ]),
        );
      });
    });
}
