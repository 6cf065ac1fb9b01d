import type { Command } from "commander";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";
import { printTable } from "../output.js";

export function register(program: Command): void {
  operatorCommand(program, "weight", "show or set how work is split among an agent's versions")
    .argument("<service>", "type:domain, such as writer:content")
    .argument("[weights...]", "such as v1=80 v2=20")
    .option("--reset", "go back to the weights in the manifests")
    .action(async (service: string, pairs: string[], flags: JsonFlag & { reset?: boolean }) => {
      const { parseInput, ReachError } = await import("../../protocol/errors.js");
      const { sharesOf, weightsSchema } = await import("../../protocol/admin/controls.js");
      const weights = new Map<string, number>();
      for (const pair of pairs.flatMap((text) => text.split(/[,，]/)).filter(Boolean)) {
        const [, version, weight] = /^(.+)[=＝](\d+(?:\.\d+)?)%?$/.exec(pair.trim()) ?? [];
        if (!version) throw new ReachError("INVALID_INPUT", `"${pair}" is not a weight. Write it like v1=80.`);
        if (weights.has(version)) throw new ReachError("INVALID_INPUT", `${version} is given twice. Remove one.`);
        weights.set(version, Number(weight));
      }
      const body = parseInput(
        weightsSchema,
        { service, weights: Object.fromEntries(weights), reset: flags.reset },
        "The weights",
      );
      await report(
        flags,
        async ({ directory }) =>
          weights.size > 0 || body.reset
            ? directory.admin("weight", body)
            : { service: body.service, versions: sharesOf(body.service, directory.cards(), directory.catalog) },
        ({ versions }) => {
          if (versions.length === 0)
            return say(`No agent ${service} is online. \`agent-reach agents\` lists those that are.`);
          printTable(
            ["VERSION", "WEIGHT", "SET BY", "INSTANCES", "SHARE"],
            versions.map((each) => [each.version, each.weight, each.source, each.instances, `${each.percent}%`]),
          );
        },
      );
    });
}
