import { type Command, Option } from "commander";
import type { Decision } from "../../sidecar/routing/audit.js";
import { type Cell, escapeControls, printCsv } from "../output.js";

interface AuditFlags {
  format: "jsonl" | "csv";
  csv?: boolean;
  json?: boolean;
  denials?: boolean;
}

const REQUEST_COLUMNS = ["time", "sidecar", "caller", "tenant", "capability"] as const;
const DENIAL_COLUMNS = [...REQUEST_COLUMNS, "count"] as const;
const DECISION_COLUMNS = [...REQUEST_COLUMNS, "kind", "profile", "chosen", "reason", "weight"] as const;
const FACTORS = ["match", "load", "success", "latency"] as const;

function rowOf(decision: Decision): Cell[] {
  const chosen = decision.candidates.find(({ agent_id }) => agent_id === decision.chosen);
  const others = decision.candidates.filter((candidate) => candidate !== chosen);
  return [
    ...DECISION_COLUMNS.map((column) => decision[column]),
    ...FACTORS.map((factor) => chosen?.factors[factor].value),
    chosen?.score,
    others.map(({ agent_id, score }) => `${agent_id}=${score}`).join(" "),
  ];
}

export function register(program: Command): void {
  program
    .command("audit")
    .description("export a random sample of real routing decisions")
    .option("-n, --limit <count>", "how many (default: 100)")
    .option("--since <duration>", "only the last so long, such as 24h")
    .option("--capability <tag>", "only requests for this name")
    .option("--denials", "the latest requests that the access policy denied, in place of decisions")
    .addOption(new Option("--format <format>", "JSON Lines or CSV").choices(["jsonl", "csv"]).default("jsonl"))
    .addOption(new Option("--csv", "short for --format csv").implies({ format: "csv" }))
    .addOption(new Option("--json", "short for --format jsonl").conflicts("csv"))
    .action(async ({ format, denials, csv: _csv, json: _json, ...filter }: AuditFlags) => {
      const { withSidecar } = await import("../with-sidecar.js");
      const { parseInput } = await import("../../protocol/errors.js");
      const { auditQuerySchema, listDenials, sampleDecisions } = await import("../../sidecar/routing/audit.js");
      const query = parseInput(auditQuerySchema, filter, "The options");
      const print = <T>(records: T[], header: readonly string[], toRow: (record: T) => Cell[]) => {
        if (format === "csv") printCsv([...header], records.map(toRow));
        else for (const record of records) console.log(escapeControls(JSON.stringify(record)));
        if (records.length === 0) console.error("Nothing that fits has been recorded.");
      };
      await withSidecar(async ({ broker }) => {
        if (denials)
          print(await listDenials(broker, query), DENIAL_COLUMNS, (each) => DENIAL_COLUMNS.map((key) => each[key]));
        else print(await sampleDecisions(broker, query), [...DECISION_COLUMNS, ...FACTORS, "score", "others"], rowOf);
      });
    });
}
