import { z } from "zod";

// Shapes by which MCP's own notions pass through the mesh, from a server behind a sidecar to a client of the gateway.

/** A chunk that is a progress report. */
export const progressSchema = z.strictObject({
  progress: z.number(),
  total: z.number().optional(),
  message: z.string().optional(),
});

/** A question that is a form. Its answer is the filled-in object, or null if the person declined. */
export const formSchema = z.strictObject({
  message: z.string(),
  requestedSchema: z.looseObject({ type: z.literal("object"), properties: z.record(z.string(), z.unknown()) }),
});

export const argumentsSchema = z.record(z.string(), z.unknown());

/** A question's id starts with the server's own key for it, which a client is then shown. */
export const questionIdOf = (key: string, unique: string): string => `${key.slice(0, 100)}~${unique}`;
export const keyOfQuestion = (id: string): string => id.replace(/~[0-9a-f]{8}$/, "");
