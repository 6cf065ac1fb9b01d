import { fileURLToPath } from "node:url";
import { z } from "zod";
import { capability, type ReachError } from "../../../sdk/index.js";
import type { Cast } from "../cast.js";
import type { Story } from "../story.js";

const translateTo = (language: string, hello: string) =>
  capability({
    input: z.object({ text: z.string() }),
    constraints: [`language=${language}`],
    idempotent: true,
    handler: ({ text }, ctx) => ({ text: text.replace("Hello", hello), by: ctx.envelope.target_agent }),
  });

/** Gives what the agent turned out to be. */
async function startSpanish(cast: Cast): Promise<string> {
  const port = await cast.firstLineOf("python3", [fileURLToPath(import.meta.resolve("#demo-translator"))]);
  if (port === undefined) return `${await cast.agent("spanish")}, in TypeScript, as python3 is not here`;
  const sidecar = await cast.sidecar({
    agent_id: "spanish:demo:1",
    endpoint: `http://127.0.0.1:${port}/`,
    capabilities: [{ name: "translate", constraints: ["language=es"], idempotent: true }],
  });
  return `${sidecar}, a plain Python HTTP server behind a sidecar`;
}

export const routing: Story = {
  title: "Call a capability, not an address",
  agents: {
    chinese: { capabilities: { translate: translateTo("zh", "你好") } },
    spanish: { capabilities: { translate: translateTo("es", "Hola") } },
  },
  async tell({ mesh, cast, say, check }) {
    const [chinese, spanish] = await Promise.all([cast.agent("chinese"), startSpanish(cast)]);
    say(`${chinese}, in TypeScript, offers translate where language=zh`);
    say(`${spanish}, offers it where language=es`);

    const answeredBy: string[] = [];
    for (const language of ["zh", "es"]) {
      const { text, by } = await mesh.call("translate", { text: "Hello, mesh", language });
      say(`translate {language: ${language}} → "${text}" from ${by}`);
      answeredBy.push(by);
    }
    const refusal: ReachError = await mesh.call("translate", { text: "Hello", language: "fr" }).catch((error) => error);
    say(`translate {language: fr} → ${refusal.code}: ${refusal.message}`);
    check(
      answeredBy.join() === "chinese:demo:1,spanish:demo:1" && refusal.code === "NO_CANDIDATE",
      "Each call went to the agent whose constraint it met",
    );
  },
};
