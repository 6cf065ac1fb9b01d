// Saved workflows, as the HTTP API and the commands both use them.
import type { Workflow } from "../../protocol/workflow/compile.js";
import { findSaved, listSaved } from "../../protocol/workflow/saved.js";
import type { Context } from "../context.js";

export { outlineOf } from "../../protocol/workflow/compile.js";

type Member = Pick<Context, "directory" | "clock">;

export async function listWorkflows({ directory }: Member) {
  await directory.sync();
  return { workflows: listSaved(directory.catalog) };
}

export async function readWorkflow({ directory }: Member, reference: string) {
  await directory.sync();
  return findSaved(directory.catalog, reference);
}

export const saveWorkflow = ({ directory, clock }: Member, name: string, { definition }: Workflow) =>
  directory.admin("workflow-save", { name, definition, saved_at: new Date(clock.now()).toISOString() });
