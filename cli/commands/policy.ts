import type { Command } from "commander";
import type { Policy } from "../../protocol/policy.js";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";
import { printTable } from "../output.js";

function printPolicy({ policy }: { policy: Policy | null }): void {
  if (!policy)
    return void say("There is no access policy: every member may call and offer anything, under any tenant.");
  const rows = (["deny", "allow"] as const).flatMap((effect) =>
    policy[effect].map((rule) => [
      effect,
      rule.callers.join(", "),
      rule.capabilities.join(", "),
      rule.tenants.join(", "),
    ]),
  );
  const offers = policy.offer.map((rule) => ["offer", rule.agents.join(", "), rule.capabilities.join(", ")]);
  const otherwise = [policy.default, "all others", "*", policy.default === "allow" ? "default" : "*"];
  printTable(["RULE", "WHO", "CAPABILITIES", "TENANTS"], [...rows, otherwise, ...offers]);
}

export function register(program: Command): void {
  const policy = program.command("policy").description("say who may call and who may offer each capability");

  operatorCommand(policy, "apply", "replace the access policy by a YAML or JSON file")
    .argument("<file>", "a path, or - for the standard input")
    .action(async (file: string, flags: JsonFlag) => {
      const { readDocument } = await import("../read-document.js");
      const { policySchema } = await import("../../protocol/policy.js");
      const { value } = await readDocument(policySchema, file);
      await report(flags, ({ directory }) => directory.admin("policy-apply", value), printPolicy);
    });

  operatorCommand(policy, "show", "print the access policy in force").action((flags: JsonFlag) =>
    report(flags, ({ directory }) => ({ policy: directory.catalog.policy ?? null }), printPolicy),
  );

  operatorCommand(policy, "clear", "remove the access policy, which allows everything").action((flags: JsonFlag) =>
    report(flags, ({ directory }) => directory.admin("policy-clear", {}), printPolicy),
  );
}
