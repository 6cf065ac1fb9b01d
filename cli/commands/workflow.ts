import type { Command } from "commander";
import { operatorCommand } from "../operator.js";

const files = () => import("../workflows/files.js");
const saved = () => import("../workflows/saved.js");
const runs = () => import("../workflows/runs.js");

export function register(program: Command): void {
  const workflow = program.command("workflow").description("check and save workflows, and steer their runs");
  const command = (name: string, description: string) => operatorCommand(workflow, name, description);
  const onRun = (name: string, description: string) => command(name, description).argument("<id>", "the run's id");
  const file = ["<file>", "YAML or JSON, or - for the standard input"] as const;
  const reference = ["<name>", "name, or name@version"] as const;

  command("validate", "check a file, with no mesh")
    .argument(...file)
    .action(async (path, flags) => (await files()).validate(path, flags));
  command("save", "save a file as its workflow's next version")
    .argument(...file)
    .option("--name <name>", "in place of the name in the file")
    .action(async (path, flags) => (await saved()).save(path, flags));
  command("list", "list the saved workflows").action(async (flags) => (await saved()).list(flags));
  command("show", "print a saved workflow")
    .argument(...reference)
    .action(async (name, flags) => (await saved()).show(name, flags));
  command("delete", "delete a saved workflow, or one version of it")
    .argument(...reference)
    .action(async (name, flags) => (await saved()).remove(name, flags));

  command("runs", "list runs, newest first")
    .option("--state <state>", "only runs in this state, such as failed")
    .option("--workflow <name>", "only this workflow's")
    .option("--tenant <name>", "only this tenant's")
    .option("--limit <count>", "at most this many", "50")
    .action(async (flags) => (await runs()).list(flags));
  onRun("inspect", "print a run's input, and each step's state and result").action(async (id, flags) =>
    (await runs()).inspect(id, flags),
  );
  onRun("watch", "show a run's steps as they go, and print its output").action(async (id, flags) =>
    (await runs()).watch(id, flags),
  );
  onRun("resume", "let a run pass its breakpoints")
    .argument("[step]", "only the breakpoint before this step")
    .action(async (id, step, flags) => (await runs()).resume(id, step, flags));
  for (const verb of ["approve", "reject"] as const) {
    onRun(verb, `${verb} a step that waits for a person`)
      .argument("[step]", "which step, if several wait")
      .option("--reason <text>", "kept with the answer")
      .action(async (id, step, flags) => (await runs()).answer(id, step, verb === "approve", flags));
  }
  onRun("cancel", "stop a run, and compensate its finished steps").action(async (id, flags) =>
    (await runs()).steer("cancel", id, flags),
  );
  onRun("retry", "go on with a failed run, keeping its finished steps").action(async (id, flags) =>
    (await runs()).steer("retry", id, flags),
  );
}
