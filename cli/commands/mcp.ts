import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("mcp")
    .description("serve the mesh's capabilities and saved workflows to an MCP client, on stdio")
    .option("--allow <names...>", "list only these, such as translate,report.*")
    .option("--as <agent id>", "act as this caller, under the access policy, and not as an operator")
    .option("--tenant <name>", "the tenant of every call")
    .action(async (flags: object) => {
      const { parseInput } = await import("../../protocol/errors.js");
      const { agentIdSchema } = await import("../../protocol/names.js");
      const { scopeSchema } = await import("../../sidecar/api/mcp/tools.js");
      const { serveOnStdio } = await import("../../sidecar/api/mcp/stdio.js");
      const { withSidecar } = await import("../with-sidecar.js");
      const { as: caller, ...scope } = parseInput(
        scopeSchema.extend({ as: agentIdSchema.optional() }),
        flags,
        "The options",
      );
      await withSidecar((sidecar) => serveOnStdio(sidecar, { ...scope, caller }));
    });
}
