import type { Command } from "commander";
import { printJson } from "../output.js";

/** Scripts ask right after starting a sidecar in the background. */
const PATIENCE_MS = 3000;

export function register(program: Command): void {
  program
    .command("token")
    .description("print the HTTP API's token of an agent's sidecar, or of the gateway")
    .argument("[agent-id]", "the whole id, or its first parts")
    .option("--json", "print the agent id and the URL too")
    .action(async (agentId: string | undefined, { json }: { json?: boolean }) => {
      const { ApiTokens } = await import("../../broker/api-tokens.js");
      const { ReachError } = await import("../../protocol/errors.js");
      const { waitUntil } = await import("../../sidecar/wait-until.js");
      const tokens = new ApiTokens();
      const given = process.env.REACH_TOKEN?.trim();
      await waitUntil(() => tokens.find(agentId) !== undefined, given ? 0 : PATIENCE_MS);
      const { agent_id, url, token = given } = tokens.find(agentId) ?? {};
      if (!token) {
        const [who, command] = agentId ? [`sidecar of ${agentId}`, "sidecar <manifest>"] : ["gateway", "up"];
        const fix = `Start one with \`agent-reach ${command}\`, or set REACH_DIR to its folder.`;
        throw new ReachError("NOT_FOUND", `No ${who} has run in this mesh folder. ${fix}`);
      }
      if (json) printJson({ agent_id, url, token });
      else console.log(token);
    });
}
