import { parseDocument } from "../document.js";
import { parseJson, stringifyJson } from "../json.js";
import { Payload } from "../payload.js";
import { compileWorkflow, type Workflow } from "./compile.js";
import { MAX_DEFINITION_BYTES, workflowSchema } from "./definition.js";

/**
 * Checks a workflow, given as YAML or JSON text or as a value. Throws INVALID_INPUT with a line and a column for each
 * problem; for a value, they are those of its JSON indented by two spaces. `name` stands for the file in errors.
 */
export function validateWorkflow(source: unknown, name = "workflow"): Workflow {
  if (typeof source === "string") return validateText(source, name);
  const { line } = Payload.fromValue(source, "The workflow");
  if (Buffer.byteLength(line) > MAX_DEFINITION_BYTES) return validateText(line, name);
  // The YAML parser is many times slower, and is needed only to place a problem.
  const value = parseJson(line);
  const definition = workflowSchema.safeParse(value).data;
  const compiled = definition && compileWorkflow(definition);
  if (compiled?.problems.length === 0) return compiled.workflow;
  const indented = stringifyJson(value, 2);
  return validateText(Buffer.byteLength(indented) > MAX_DEFINITION_BYTES ? line : indented, name);
}

function validateText(text: string, name: string): Workflow {
  const document = parseDocument(workflowSchema, text, name);
  const { workflow, problems } = compileWorkflow(document.value);
  if (problems.length > 0) throw document.refuse(problems);
  return workflow;
}
