import type { Command } from "commander";
import { type JsonFlag, operatorCommand, report } from "../operator.js";
import { PAYLOAD_HELP } from "../work/flags.js";

export function register(program: Command): void {
  operatorCommand(program, "plan", "ask the planner for a workflow and print it, running nothing")
    .argument("<goal>", "what to achieve, in words")
    .argument("[input]", `what the steps may use: ${PAYLOAD_HELP}`, "{}")
    .action(async (goal: string, input: string, flags: JsonFlag) => {
      const { Payload } = await import("../../protocol/payload.js");
      const { readPayload } = await import("../work/request.js");
      const { formatYaml } = await import("../workflows/yaml.js");
      const request = Payload.fromValue({ goal, input: (await readPayload(input, "The input")).value });
      await report(
        flags,
        async (sidecar) => (await sidecar.call("planner.plan", request)).result.value as { workflow: unknown },
        ({ workflow }) => process.stdout.write(formatYaml(workflow)),
      );
    });
}
