import { type Command, Option } from "commander";
import { formatElapsed, printCsv, printJson, printTable } from "../output.js";
import { JSON_FLAG } from "../work/flags.js";

export function register(program: Command): void {
  program
    .command("costs")
    .description("total the tokens, money and run time that work has used")
    .option("--by <list>", "any of tenant, capability, agent and trace (default: tenant,capability)")
    .option("--since <time>", "from this time, or the last so long, such as 24h")
    .option("--until <time>", "up to this time")
    .option("--tenant <name>", "only this tenant's")
    .option("--capability <tag>", "only this capability's")
    .option("--agent <id>", "only this agent's")
    .option("--trace <id>", "only this trace's")
    .option("-n, --limit <count>", "at most this many rows (default: 1000; in CSV, all)")
    .addOption(new Option("--csv", "print CSV, for a spreadsheet").conflicts("json"))
    .option(...JSON_FLAG)
    .action(async ({ json, csv = false, ...flags }: { json?: boolean; csv?: boolean }) => {
      const { withSidecar } = await import("../with-sidecar.js");
      const { parseInput } = await import("../../protocol/errors.js");
      const { costQuerySchema } = await import("../../protocol/queries.js");
      const { gridOf } = await import("../../sidecar/observe/cost-sheet.js");
      const query = parseInput(costQuerySchema, flags, "The options");
      await withSidecar(async (sidecar) => {
        const costs = await (await sidecar.insights()).costs(query, csv);
        if (json) return printJson(costs);
        if (csv) {
          const { header, cells } = gridOf(costs);
          return printCsv(header, cells);
        }
        if (costs.rows.length === 0) return console.log("No work that fits has been recorded.");
        const total = {
          ...Object.fromEntries(costs.by.map((name, at) => [name, at ? "" : "(total)"])),
          ...costs.total,
        };
        const { header, cells } = gridOf(
          { ...costs, rows: costs.by.length > 0 ? [...costs.rows, total] : costs.rows },
          formatElapsed,
        );
        printTable(
          header.map((name) => name.replace("run_ms", "run time").toUpperCase()),
          cells,
        );
        if (costs.omitted > 0) console.log(`The total includes ${costs.omitted} more rows. Raise --limit to see them.`);
      });
    });
}
