// A run's log. Its entries hold what was decided, so reading them back evaluates no expression.
import { z } from "zod";
import { errorInfoSchema } from "../errors.js";
import { outcomeSchema, taskSchema } from "../task.js";
import { usageSchema } from "../usage.js";

const step = z.string();
const index = z.number();
const gate = z.enum(["breakpoint", "approval"]);
export type Gate = z.output<typeof gate>;
const role = z.enum(["main", "fallback", "undo"]);
export type Role = z.output<typeof role>;

/** One task of a run. `shared`: its id can outlive a round, so only its present record says how it ended. */
const taskRefSchema = z.object({ step, index, id: z.string(), shared: z.boolean().optional() });
export type TaskRef = z.output<typeof taskRefSchema>;

/** The chore that moves a run on. `via` is the sidecar that has the run in memory. */
export const advanceSchema = z.object({
  v: z.literal(1),
  kind: z.literal("advance"),
  run: z.string(),
  via: z.string().optional(),
  task: taskRefSchema.optional(),
  outcome: outcomeSchema.optional(),
  /** The task will not report to this run, so the run must look again until it has ended. */
  poll: z.boolean().optional(),
});
export type Advance = z.output<typeof advanceSchema>;

const stopSchema = z.object({
  type: z.literal("stop"),
  state: z.enum(["failed", "cancelled", "expired"]),
  error: errorInfoSchema,
  step: step.optional(),
});
export type Stop = z.output<typeof stopSchema>;

/** Results are packed payloads, or `@step:<id>` for one that stands in that task's record. */
const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("wait"), step, gate, until: z.number() }),
  z.object({ type: z.literal("pass"), step }),
  z.object({ type: z.literal("skip"), step }),
  /** The step is done without a task: by an approval's answer, or in an earlier round. */
  z.object({ type: z.literal("settle"), step, result: z.string().optional() }),
  z.object({ type: z.literal("begin"), step, count: z.number() }),
  z.object({ type: z.literal("keep"), step, index }),
  z.object({ type: z.literal("start"), step, index, role, id: z.string(), item: z.string().optional() }),
  z.object({
    type: z.literal("end"),
    step,
    index,
    result: z.string().optional(),
    error: errorInfoSchema.optional(),
    agent: z.string().optional(),
    usage: usageSchema.optional(),
  }),
  stopSchema,
  z.object({ type: z.literal("finish") }),
  z.object({ type: z.literal("retry"), round: z.number() }),
]);
export type RunEvent = z.output<typeof eventSchema>;
export type EventOf<Type extends RunEvent["type"]> = Extract<RunEvent, { type: Type }>;

const headerSchema = z.object({
  /** Packed JSON, with every saved workflow in it written out. */
  definition: z.string(),
  version: z.number().optional(),
  /** The options that steps inherit. */
  defaults: taskSchema.shape.terms,
  break_before: z.array(step).optional(),
  not_before: z.number().optional(),
  timeout: z.number().optional(),
  /** How many tasks one round may start. */
  allowance: z.number(),
  /** For a run that is another's step. It is sent once compensation has ended too. */
  report: advanceSchema.optional(),
});
export type RunHeader = z.output<typeof headerSchema>;

export const entrySchema = z.object({
  v: z.literal(1),
  at: z.number(),
  /** The address of the sidecar that wrote it, if that one takes chores. */
  by: z.string().optional(),
  /** On the first entry only. */
  header: headerSchema.optional(),
  events: z.array(eventSchema),
});
export type LogEntry = z.output<typeof entrySchema>;

/** How the error of a run begins when a step has brought it down. */
export const stepFailed = (name: string): string => `The step "${name}" failed`;
