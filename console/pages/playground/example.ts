const MAX_DEPTH = 6;

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** A payload to start from, shaped by a JSON Schema. */
export function exampleOf(schema: unknown, depth = 0): unknown {
  if (!isObject(schema) || depth > MAX_DEPTH) return {};
  for (const listed of [schema.examples, schema.enum]) if (Array.isArray(listed) && listed.length > 0) return listed[0];
  for (const key of ["default", "const"]) if (key in schema) return schema[key];
  const type = [schema.type].flat()[0];
  if (type === "string") return "";
  if (type === "number" || type === "integer")
    return typeof schema.minimum === "number" ? Math.max(0, schema.minimum) : 0;
  if (type === "boolean") return false;
  if (type === "array") return [];
  const fields = Object.entries(isObject(schema.properties) ? schema.properties : {});
  return Object.fromEntries(fields.map(([name, field]) => [name, exampleOf(field, depth + 1)]));
}
