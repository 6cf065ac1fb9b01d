import { existsSync, statSync } from "node:fs";
import { documentTooLarge, MAX_DOCUMENT_BYTES } from "../../protocol/document.js";
import { outlineOf, type Workflow } from "../../protocol/workflow/compile.js";
import { readReference, type WorkflowDefinition } from "../../protocol/workflow/definition.js";
import { validateWorkflow } from "../../protocol/workflow/validate.js";
import { type JsonFlag, say } from "../operator.js";
import { printJson } from "../output.js";
import { readText } from "../read-text.js";

export async function readWorkflowFile(path: string): Promise<Workflow> {
  return validateWorkflow(await readText(path, MAX_DOCUMENT_BYTES, () => documentTooLarge(path)), path);
}

/** What a command's argument names: a file's workflow, or else a saved one. */
export async function readWorkflowArgument(argument: string): Promise<WorkflowDefinition | string> {
  const isFile = /\.(ya?ml|json)$/i.test(argument) || (existsSync(argument) && statSync(argument).isFile());
  return isFile || !readReference(argument) ? (await readWorkflowFile(argument)).definition : argument;
}

export async function validate(path: string, { json }: JsonFlag): Promise<void> {
  const workflow = await readWorkflowFile(path);
  const { name, steps } = workflow;
  if (json) printJson({ ...outlineOf(workflow), definition: workflow.definition });
  else say(`The workflow ${name} is valid, with ${steps.size} ${steps.size === 1 ? "step" : "steps"}.`);
}
