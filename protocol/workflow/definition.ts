// A workflow as people write it. Parsing changes no value's spelling, so its output can be stored and parsed again.

import { z } from "zod";
import { tagSchema } from "../names.js";
import type { WorkOptions } from "../options.js";
import { anyObject, fields, httpUrl } from "../schema-parts.js";

export const MAX_STEPS = 2000;
export const MAX_WORKFLOW_DEPTH = 8;
export const MAX_DEFINITION_BYTES = 1024 * 1024;
export const DEFAULT_CONCURRENCY = 16;

const NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]{0,63}$/u;
const STEP_NAME = /^(?!__proto__$)[\p{L}\p{M}\p{N}_-]{1,64}$/u;
const REFERENCE = /^([\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]{0,63})(?:@v?(\d{1,9}))?$/u;

const titleSchema = z
  .string()
  .trim()
  .regex(/^[^\p{Cc}\p{Cs}]{1,100}$/u, "must be 1 to 100 characters on one line");

/** A saved workflow's name is also typed in commands and URLs. */
export const workflowNameSchema = z
  .string()
  .trim()
  .regex(NAME, "to be saved, it must be 1 to 64 letters, digits or _ . -");

/** `name` or `name@3`, taken apart. Undefined for any other text. */
export function readReference(text: string): { name: string; version: number | undefined } | undefined {
  const [, name, version] = REFERENCE.exec(text.trim()) ?? [];
  return name === undefined ? undefined : { name, version: version === undefined ? undefined : Number(version) };
}

/** Options stay as written, because they may hold expressions. */
export type WrittenOptions = { [Name in keyof WorkOptions]?: unknown };

export interface ActionDefinition extends WrittenOptions {
  capability?: string;
  workflow?: string | WorkflowDefinition;
  input?: unknown;
}

export interface StepDefinition extends ActionDefinition {
  description?: string;
  needs?: string | string[];
  when?: string | boolean;
  for_each?: string | unknown[];
  concurrency?: number | string;
  approval?: string | boolean;
  fallback?: string | ActionDefinition;
  compensate?: string | ActionDefinition;
}

export interface WorkflowDefinition {
  $schema?: string;
  name?: string;
  description?: string;
  steps: Record<string, StepDefinition>;
  output?: unknown;
  alert?: string;
}

/** Null is a value for an input and an output. */
const section = <Shape extends z.ZodRawShape>(shape: Shape) => fields(shape, ["input", "output"]);

const scalar = z.union([z.string(), z.number(), z.bigint().transform(String)], "must be text or a number");
const scalars = z.union([scalar, z.array(scalar)], "must be one value or a list");
const stepName = scalar.transform((name) => String(name).trim());

const optionsShape = {
  priority: scalar.describe("1 to 10, low, normal or high"),
  timeout: scalar.describe("How long one attempt may run, such as 30s"),
  ttl: scalar.describe("How long it may wait to start, or for an approval"),
  delay: scalar.describe("How long to wait before it starts"),
  retries: scalar.describe("How often to repeat work that may have started"),
  backoff: scalars.describe("The pauses before retries, such as [1s, 5s]"),
  idempotency_key: scalar.describe("One key gives one task, across all runs"),
  requires: scalars.describe("More tags that the agent must offer"),
  prefers: scalars.describe("Tags that raise an agent's score"),
  attributes: anyObject.describe("Values for the agents' constraints"),
  target: z.string().describe("The only agent that may take it"),
  profile: z.string().describe("How candidates are scored"),
  session: z.string().describe("Work with the same session goes to the same agent"),
  tenant: z.string(),
  budget: z.string().describe("The most that it may spend, such as 5USD or 20000tokens"),
  callback: z.string().describe("A URL that gets the task's outcome"),
} satisfies Record<keyof WorkOptions, z.ZodType>;

export const OPTION_NAMES = Object.keys(optionsShape) as (keyof WorkOptions)[];

const referenceSchema = z
  .string()
  .trim()
  .regex(REFERENCE, "must be a saved workflow's name, such as refund or refund@3");

const actionShape = z
  .object({
    capability: tagSchema.describe("A tag, an alias, an intent or a partial tag"),
    workflow: z
      .union([referenceSchema, z.lazy(() => workflowSchema)], "must be a saved workflow's name, or a workflow")
      .describe("A saved workflow's name, or a workflow written out"),
    input: z.unknown().describe("What it receives. Strings may hold expressions"),
    ...optionsShape,
  })
  .partial().shape;

const actionSchema = z.union([tagSchema, section(actionShape)], "must be a capability's name, or {capability, input}");

const stepSchema = section({
  ...actionShape,
  ...z
    .object({
      description: z.string().max(4000),
      needs: z
        .union([stepName, z.array(stepName)], "must be a list of steps, such as [a, b]")
        .describe("Steps that must finish first"),
      when: z
        .union([z.string(), z.boolean()], "must be a condition")
        .describe("The step is skipped unless this is true"),
      for_each: z
        .union([z.string(), z.array(z.unknown())], "must be a list, or an expression that gives one")
        .describe("Runs the step once for each item"),
      concurrency: scalar
        .refine(
          (given) => /^(?:[1-9]\d{0,3}|10000)$/.test(String(given).trim()),
          "must be a whole number from 1 to 10000",
        )
        .describe(`How many items run at once. The default is ${DEFAULT_CONCURRENCY}`),
      approval: z
        .union([z.string(), z.boolean()], "must be a question, or true")
        .describe("A question that a person must answer first"),
      fallback: actionSchema.describe("Tried once the step has failed for good"),
      compensate: actionSchema.describe("Undoes the step if the run fails"),
    })
    .partial().shape,
});

const stepsSchema = z.preprocess(
  (given, context) => {
    const names = typeof given === "object" && given !== null ? Object.keys(given) : [];
    if (names.length > MAX_STEPS)
      context.addIssue(`has ${names.length} steps, over the limit of ${MAX_STEPS}. Use for_each`);
    for (const name of names.slice(0, MAX_STEPS).filter((each) => !STEP_NAME.test(each))) {
      context.addIssue({
        code: "custom",
        path: [name],
        message: "a step's name must be 1 to 64 letters, digits, _ or -",
      });
    }
    return given;
  },
  z.record(z.string(), stepSchema).refine((steps) => Object.keys(steps).length > 0, "needs at least one step"),
);

export const workflowSchema: z.ZodType<WorkflowDefinition> = section({
  $schema: z.string().optional(),
  name: titleSchema.optional(),
  description: z.string().max(4000).optional(),
  steps: stepsSchema.describe("The steps by name. Those that do not need each other run in parallel"),
  output: z.unknown().optional().describe("The run's result. The default is every step's result"),
  alert: httpUrl().max(2048).optional().describe("Gets a signed webhook when a run fails"),
});
