import { type Command, Option } from "commander";
import { z } from "zod";
import { stopOnSignal } from "../signals.js";

export function register(program: Command): void {
  program
    .command("planner")
    .description("run an agent that asks a model to turn goals into workflows; OPENAI_API_KEY holds the key")
    .addOption(
      new Option("--base-url <url>", "an OpenAI-compatible endpoint").env("OPENAI_BASE_URL").makeOptionMandatory(),
    )
    .requiredOption("--model <name>", "the model to ask")
    .option("--id <agent id>", "the planner's id", "planner:default:*")
    .option("--max-steps <count>", "the most steps for one goal", "20")
    .option("--repairs <count>", "how often an unusable answer is sent back", "2")
    .option("--max-tokens <count>", "the most tokens that the model may use for one goal", "200000")
    .option("--budget <amount>", "the most that a planned run may spend, such as 5USD")
    .action(async (flags: Record<string, string>) => {
      const { parseInput } = await import("../../protocol/errors.js");
      const { agentIdSchema } = await import("../../protocol/names.js");
      const { budgetSchema } = await import("../../protocol/usage.js");
      const { startPlanner } = await import("../../sidecar/planner/planner.js");
      const count = z.coerce.number().int();
      const schema = z.object({
        baseUrl: z.url({ protocol: /^https?$/ }),
        model: z.string(),
        id: z
          .string()
          .refine((id) => agentIdSchema.safeParse(id.replace(/\*$/, "x")).success, "must be type:domain:instance"),
        maxSteps: count.min(1).max(200),
        repairs: count.min(0).max(10),
        maxTokens: count.min(1),
        budget: budgetSchema.optional(),
      });
      const { id, ...options } = parseInput(schema, flags, "The options");
      const starting = startPlanner({ ...options, agentId: id, apiKey: process.env.OPENAI_API_KEY });
      stopOnSignal(async () => (await starting).close());
      console.log(`The planner ${(await starting).id} is ready.`);
    });
}
