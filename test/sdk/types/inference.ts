// Compiled by types.test.ts, never run.
import { expectTypeOf } from "vitest";
import { z } from "zod";
import { type Context, capability, connect, type Task } from "../../../sdk/index.js";

const apart = capability({
  input: z.object({ n: z.number() }),
  output: z.string(),
  handler: ({ n }) => n.toFixed(),
});

const mesh = await connect({
  capabilities: {
    apart,
    plain: async ({ text }, ctx) => {
      expectTypeOf(ctx).toEqualTypeOf<Context>();
      return ctx.call("translate", { text: text.slice(0, 80) });
    },
    annotated: (input: { n: number }) => input.n,
    noSchema: { idempotent: true, handler: ({ text }, { emit }) => emit(text.trim()) },
    typed: {
      input: z.object({ text: z.string(), times: z.number().default(1) }),
      output: z.object({ mood: z.enum(["good", "bad"]) }),
      handler: async (input, ctx) => {
        expectTypeOf(input).toEqualTypeOf<{ text: string; times: number }>();
        expectTypeOf(ctx).toEqualTypeOf<Context>();
        return { mood: "good" };
      },
    },
    transformed: {
      input: z.string().transform((text) => text.length),
      handler: (length) => void expectTypeOf(length).toEqualTypeOf<number>(),
    },
  },
});

// @ts-expect-error The result does not fit the output schema.
await connect({ capabilities: { wrong: { output: z.number(), handler: () => "text" } } });
// @ts-expect-error The input has no such field.
await connect({ capabilities: { wrong: { input: z.object({ a: z.string() }), handler: ({ b }) => b } } });
// @ts-expect-error The result does not fit the output schema.
capability({ output: z.number(), handler: async () => "text" });
// @ts-expect-error The option is misspelt.
await mesh.call("typed", {}, { prioritty: "high" });
// @ts-expect-error Only a task can be delayed.
await mesh.call("typed", {}, { delay: "1s" });

expectTypeOf(await mesh.call<number>("annotated")).toEqualTypeOf<number>();
const task = await mesh.submit<{ mood: string }>("typed", {});
expectTypeOf(task.traceId).toEqualTypeOf<string>();
expectTypeOf(await task.result()).toEqualTypeOf<{ mood: string }>();
expectTypeOf(await task.wait("1s")).toEqualTypeOf<Task<{ mood: string }>>();
for await (const chunk of mesh.stream<string>("plain")) expectTypeOf(chunk).toEqualTypeOf<string>();
