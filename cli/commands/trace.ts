import type { Command } from "commander";
import { printJson } from "../output.js";
import { JSON_FLAG } from "../work/flags.js";

export function register(program: Command): void {
  program
    .command("trace")
    .description("show what became of a request, hop by hop; with no id, list the latest work")
    .argument("[id]", "a trace id, an X-Trace-Id, the id of a call, task or run, a request_id or an idempotency key")
    .option("--state <state>", "list only work in this state, such as failed")
    .option("--capability <tag>", "list only work for this capability")
    .option("--agent <id>", "list only what this agent got")
    .option("--tenant <name>", "list only this tenant's")
    .option("--since <time>", "list only from this time, or the last so long, such as 15m")
    .option("-n, --limit <count>", "list at most this many (default: 20)")
    .option(...JSON_FLAG)
    .action(async (id: string | undefined, { json, ...filter }: { json?: boolean }) => {
      const { withSidecar } = await import("../with-sidecar.js");
      const { printHistory, printJourney } = await import("../observe/print-journey.js");
      const { parseInput, ReachError } = await import("../../protocol/errors.js");
      const { historyQuerySchema } = await import("../../protocol/queries.js");
      const [flag] = Object.keys(filter);
      if (id !== undefined && flag)
        throw new ReachError("INVALID_INPUT", `--${flag} filters the list. Leave out either it or the id.`);
      const query = parseInput(historyQuerySchema, { limit: 20, ...filter }, "The options");
      await withSidecar(async (sidecar) => {
        const insights = await sidecar.insights();
        if (id === undefined) (json ? printJson : printHistory)(await insights.history(query));
        else (json ? printJson : printJourney)(await insights.journey(id));
      });
    });
}
