import type { Command } from "commander";
import type { Capability } from "../../protocol/card.js";
import type { AgentListing } from "../../sidecar/routing/mesh-view.js";
import { printJson, printTable } from "../output.js";
import { JSON_FLAG } from "../work/flags.js";

const describe = ({ name, constraints }: Capability): string =>
  constraints.length > 0 ? `${name} (${constraints.join(", ")})` : name;

function statusOf({ status, drained, weight, last_seen }: AgentListing): string {
  if (last_seen) return `offline since ${last_seen}`;
  if (drained && status !== "down") return "drained";
  return status === "active" && weight === 0 ? "weight 0" : status;
}

export function register(program: Command): void {
  program
    .command("agents")
    .description("list the agents that are online")
    .option("--all", "also those that are gone, with the time that they were last seen")
    .option(...JSON_FLAG)
    .action(async ({ json, all }: { json?: boolean; all?: boolean }) => {
      const { withSidecar } = await import("../with-sidecar.js");
      await withSidecar(({ directory }) => {
        const agents = directory.agents(all);
        if (json) return printJson({ agents });
        if (agents.length === 0)
          return console.log("No agent is online. Start one with: agent-reach sidecar agent.yaml");
        printTable(
          ["AGENT", "STATUS", "VERSION", "TIER", "CAPACITY", "CAPABILITIES"],
          agents.map((card) => [
            card.agent_id,
            statusOf(card),
            card.version,
            card.tier,
            card.capacity,
            card.capabilities.map(describe).join(", "),
          ]),
        );
      });
    });
}
