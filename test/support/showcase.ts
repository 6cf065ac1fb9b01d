import { z } from "zod";
import { aborted } from "./mesh.js";

/** Joins an agent with one capability for each thing that an A2A or MCP client can do. */
export async function joinShowcase(mesh) {
  const seen = { runs: 0, holding: 0, cancelled: 0, afterChunk: async (_: string) => {} };
  await mesh.join({
    agentId: "showcase:test:1",
    capabilities: {
      echo: (input) => {
        seen.runs++;
        return input;
      },
      "text.upper": {
        description: "Puts words in capitals",
        idempotent: true,
        input: z.object({ words: z.string() }),
        output: z.object({ upper: z.string() }),
        handler: ({ words }) => ({ upper: words.toUpperCase() }),
      },
      工单创建: (_, ctx) => ({
        trace: ctx.envelope.trace_id,
        caller: ctx.envelope.source_agent,
        priority: ctx.envelope.priority,
      }),
      async count(_, ctx) {
        for (const word of ["一", "二", "三"]) await ctx.emit(word);
        return "done";
      },
      async interview(_, ctx) {
        await ctx.emit("first");
        await seen.afterChunk("first");
        const city = await ctx.ask("Which city?");
        await ctx.emit("second");
        await seen.afterChunk("second");
        return `${city} on ${await ctx.ask("Which day?")}`;
      },
      async hold(_, ctx) {
        seen.holding++;
        await aborted(ctx.signal).finally(() => seen.cancelled++);
      },
      fail() {
        throw new Error("Out of paper");
      },
    },
  });
  return seen;
}

export const TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736";
export const TRACEPARENT = `00-${TRACE_ID}-00f067aa0ba902b7-01`;

const APPROVED_UPPER = {
  name: "shout",
  description: "Shouts, with approval",
  // biome-ignore-start lint/suspicious/noTemplateCurlyInString: these are a workflow's expressions
  steps: { upper: { capability: "text.upper", input: "${input}", approval: true } },
  output: "${steps.upper}",
  // biome-ignore-end lint/suspicious/noTemplateCurlyInString: these are a workflow's expressions
};

export const saveShout = ({ sidecar }) =>
  sidecar.directory.admin("workflow-save", {
    name: "shout",
    definition: APPROVED_UPPER,
    saved_at: new Date().toISOString(),
  });
