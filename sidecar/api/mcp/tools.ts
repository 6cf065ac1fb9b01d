import { type CallToolResult, specTypeSchemas, type Tool } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { JsonSchema } from "../../../protocol/json-schema.js";
import { namesSchema } from "../../../protocol/manifest.js";
import { normalizeTag } from "../../../protocol/names.js";
import { workOptionsSchema } from "../../../protocol/options.js";
import { fitsAny } from "../../../protocol/pattern.js";
import { Payload } from "../../../protocol/payload.js";
import { maskedValueOf, payloadOfMasked } from "../../interop/masked-integers.js";
import { argumentsSchema } from "../../interop/mcp-content.js";
import type { TaskView } from "../../requests.js";
import type { Sidecar } from "../../sidecar.js";
import { type Offering, offeringsOf } from "../offerings.js";
import { toolNameOf } from "./tool-name.js";

/** What one client sees of the mesh. */
export interface Scope {
  /** Whom the sidecar speaks for, if not itself. */
  caller?: string;
  tenant?: string;
  /** Patterns for the capabilities and workflows to list. */
  allow?: string[];
}

export const scopeSchema = z.strictObject({ allow: namesSchema.optional(), tenant: workOptionsSchema.shape.tenant });

export interface MeshTool {
  offering: Offering;
  tool: Tool;
}

const contentSchema = z.strictObject({
  content: z.array(z.unknown()).min(1),
  structuredContent: z.unknown().optional(),
});

export function toolsOf(sidecar: Sidecar, { caller, tenant, allow }: Scope): Map<string, MeshTool> {
  const patterns = (allow ?? ["*"]).map(normalizeTag);
  const allowed = offeringsOf(sidecar, caller, tenant).filter(({ name }) => fitsAny(patterns, normalizeTag(name)));
  return new Map(allowed.map((offering) => [toolNameOf(offering), { offering, tool: toolOf(offering) }]));
}

function toolOf(offering: Offering): Tool {
  const { name, description, input_schema, output_schema, idempotent } = offering;
  const toolName = toolNameOf(offering);
  return {
    name: toolName,
    title: name,
    // A model reads the description and not the title, and a hashed name tells it nothing.
    description: toolName.includes("_X") && !description.includes(name) ? `${name}: ${description}` : description,
    inputSchema: inputSchemaOf(input_schema),
    outputSchema: output_schema?.type === "object" ? { ...output_schema, type: "object" } : undefined,
    annotations: idempotent ? { idempotentHint: true } : undefined,
  };
}

/** Arguments are always an object, so any other input travels as its member `input`. */
const isWrapped = (schema: JsonSchema | undefined): boolean =>
  schema?.type !== undefined && ![schema.type].flat().includes("object");

function inputSchemaOf(schema: JsonSchema | undefined): Tool["inputSchema"] {
  if (!schema) return { type: "object", properties: {}, additionalProperties: true };
  // Nothing here routes by header, so clients need not mirror arguments into any.
  const text = JSON.stringify(schema, (key, value) =>
    key === "x-mcp-header" && typeof value === "string" ? undefined : value,
  );
  if (!isWrapped(schema)) return { ...JSON.parse(text), type: "object" };
  const { $schema, ...input } = JSON.parse(text.replaceAll('"$ref":"#', '"$ref":"#/properties/input'));
  return { $schema, type: "object", properties: { input }, required: ["input"] };
}

export const inputOf = ({ input_schema }: Offering, given: Record<string, unknown> = {}): Payload =>
  payloadOfMasked(isWrapped(input_schema) ? given.input : given, "The arguments");

export const failure = (text: string): CallToolResult => ({ isError: true, content: [{ type: "text", text }] });

/** For a finished task. `hasSchema`: the client expects structured content. */
export function resultOf(task: TaskView, hasSchema: boolean): CallToolResult {
  const { id, state, trace_id, agent, usage, error, result = Payload.NULL } = task;
  const _meta = { "agent-reach/task": { id, state, trace_id, agent, usage, error } };
  if (state === "completed") return { ...contentOf(result, hasSchema), _meta };
  return { ...failure(error ? `${error.code}: ${error.detail}` : `The task is ${state}.`), _meta };
}

function contentOf(result: Payload, hasSchema: boolean): CallToolResult {
  const { raw } = result;
  const type = (["image", "audio"] as const).find((each) => raw?.contentType.startsWith(`${each}/`));
  if (raw && type) return { content: [{ type, data: raw.bytes.toString("base64"), mimeType: raw.contentType }] };
  if (result.text !== undefined) return { content: [{ type: "text", text: result.text }] };
  const value = maskedValueOf(result);
  if (!hasSchema && contentSchema.safeParse(value).success) {
    const checked = specTypeSchemas.CallToolResult["~standard"].validate(value);
    if ("value" in checked) return checked.value;
  }
  return { content: [{ type: "text", text: result.json }], structuredContent: argumentsSchema.safeParse(value).data };
}
