import type { Command } from "commander";
import type { CandidateReport, Explanation } from "../../sidecar/routing/explain.js";
import { report, say } from "../operator.js";
import { printTable } from "../output.js";
import { type WorkFlags, workCommand } from "../work/flags.js";

function rowOf({ agent_id, version, version_share: share, factors, score, ruled_out }: CandidateReport) {
  const cell = (name: keyof NonNullable<typeof factors>, unit = "") =>
    factors && `${factors[name].value}${unit} (${factors[name].score.toFixed(2)})`;
  return [
    agent_id,
    share === undefined ? version : `${version} (${Math.round(share * 100)}%)`,
    cell("match"),
    cell("load"),
    cell("success"),
    factors?.latency.value === null ? "unknown" : cell("latency", "ms"),
    score?.toFixed(3),
    ruled_out,
  ];
}

function print({ capability, tags, profile, chosen, reason, candidates }: Explanation): void {
  if (tags.join() !== capability) say(`"${capability}" needs: ${tags.join(", ")}`);
  if (candidates.length > 0) {
    printTable(
      ["AGENT", "VERSION", "MATCH", "LOAD", "SUCCESS", "LATENCY", "SCORE", "RULED OUT"],
      candidates.map(rowOf),
    );
    say(`Each factor shows its value and (its score). Profile: ${profile}.`);
  }
  say(chosen ? `This draw chose ${chosen}: ${reason}.` : reason);
}

export function register(program: Command): void {
  workCommand(program, "explain", "show where a request would go and why, without sending it")
    .option("--caller <agent>", "apply the access policy as if this agent asked")
    .action(async (name: string, payload: string | undefined, { caller: as, ...flags }: WorkFlags) => {
      const { readRequest } = await import("../work/request.js");
      const { parseInput } = await import("../../protocol/errors.js");
      const { agentIdSchema, tagSchema } = await import("../../protocol/names.js");
      const { explainLive } = await import("../../sidecar/routing/live-explanation.js");
      const capability = parseInput(tagSchema, name, "The capability");
      const caller = parseInput(agentIdSchema.optional(), as, "--caller");
      const { input, options } = await readRequest(payload, flags);
      await report(flags, (sidecar) => explainLive(sidecar, { capability, input, options, caller }), print);
    });
}
