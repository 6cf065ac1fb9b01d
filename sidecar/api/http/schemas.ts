import { z } from "zod";
import { errorInfoSchema } from "../../../protocol/errors.js";
import { workOptionsSchema } from "../../../protocol/options.js";
import { TASK_STATES } from "../../../protocol/task.js";
import { usageSchema } from "../../../protocol/usage.js";

// The shapes that /openapi.json shares between routes.

export const anyJson = z.unknown().describe("Any JSON value");

export const optionsQuerySchema = workOptionsSchema.extend({
  attributes: z.string().optional().describe("A JSON object. Or give each one as attr.<name>"),
});

export const problemSchema = errorInfoSchema
  .extend({ type: z.string(), title: z.string(), status: z.number(), trace_id: z.string().optional() })
  .describe("An RFC 9457 problem document");

export const receiptSchema = z.object({
  id: z.string(),
  state: z.enum(TASK_STATES),
  trace_id: z.string(),
  duplicate: z.boolean(),
});

export const taskSchema = z.object({
  id: z.string(),
  kind: z.literal("run").optional(),
  state: z.enum(TASK_STATES),
  capability: z.string(),
  priority: z.number(),
  tenant: z.string(),
  trace_id: z.string(),
  parent_id: z.string().optional(),
  source_agent: z.string(),
  idempotency_key: z.string(),
  attempt: z.number(),
  agent: z.string().optional(),
  created_at: z.string(),
  updated_at: z.string(),
  input: anyJson.optional(),
  result: anyJson.optional(),
  error: errorInfoSchema.optional(),
  usage: usageSchema.optional(),
  questions: z.array(z.object({ id: z.string(), question: anyJson, answer: anyJson.optional() })).optional(),
});
