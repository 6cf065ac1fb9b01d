import { ReachError } from "../../protocol/errors.js";
import { listWorkflows, readWorkflow, saveWorkflow } from "../../sidecar/workflows/saved.js";
import { type JsonFlag, report, say } from "../operator.js";
import { printTable } from "../output.js";
import { readWorkflowFile } from "./files.js";
import { formatYaml } from "./yaml.js";

export async function save(path: string, flags: JsonFlag & { name?: string }): Promise<void> {
  const workflow = await readWorkflowFile(path);
  const given = flags.name ?? workflow.definition.name;
  if (given === undefined)
    throw new ReachError("INVALID_INPUT", `${path} has no name. Add a \`name:\` line, or use --name.`);
  await report(
    flags,
    (sidecar) => saveWorkflow(sidecar, given, workflow),
    ({ name, version, changed }) =>
      say(changed ? `Saved ${name}@${version}.` : `${name}@${version} is already the same.`),
  );
}

export const list = (flags: JsonFlag) =>
  report(flags, listWorkflows, ({ workflows }) => {
    if (workflows.length === 0) return say("No workflow is saved.");
    printTable(
      ["NAME", "VERSION", "STEPS", "SAVED", "DESCRIPTION"],
      workflows.map((one) => [one.name, one.version, one.steps, one.saved_at, one.description]),
    );
  });

export const show = (reference: string, flags: JsonFlag) =>
  report(
    flags,
    (sidecar) => readWorkflow(sidecar, reference),
    ({ name, version, saved_at, definition }) => {
      process.stdout.write(`# ${name}@${version}, saved ${saved_at}\n${formatYaml(definition)}`);
    },
  );

export const remove = (reference: string, flags: JsonFlag) =>
  report(
    flags,
    ({ directory }) => directory.admin("workflow-delete", { name: reference }),
    ({ name, deleted }) => say(`Deleted ${deleted.map((version) => `${name}@${version}`).join(", ")}.`),
  );
