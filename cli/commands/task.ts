import type { Command } from "commander";
import { JSON_FLAG, PAYLOAD_HELP } from "../work/flags.js";

const actions = () => import("../work/tasks.js");

export function register(program: Command): void {
  const task = program.command("task").description("show, follow and steer durable tasks");
  const onTask = (name: string, description: string, isDefault = false) =>
    task
      .command(name, { isDefault })
      .description(description)
      .argument("<id>", "the task's id")
      .option(...JSON_FLAG);
  const simple = (name: "show" | "wait" | "events" | "cancel" | "retry" | "replay", description: string) =>
    onTask(name, description, name === "show").action(async (id, flags) => (await actions())[name](id, flags));

  simple("show", "print a task (the default)");
  simple("wait", "wait for a task and print its result").option("--timeout <duration>", "give up after this long");
  simple("events", "follow its states and chunks").option("--after <event>", "resume after this event's id");
  simple("cancel", "stop a task and the work nested in it");
  simple("retry", "queue a task that did not complete again, with the same id and key");
  simple("replay", "submit a task's input again as a new task");
  onTask("answer", "answer a question that a task has put")
    .argument("<answer>", PAYLOAD_HELP)
    .option("--question <id>", "which question, if several are open")
    .action(async (id, answer, flags) => (await actions()).answer(id, answer, flags));
  task
    .command("list")
    .description("list tasks, newest first")
    .option("--state <state>", "only tasks in this state, such as failed")
    .option("--capability <tag>", "only tasks for this capability")
    .option("--tenant <name>", "only this tenant's")
    .option("--trace-id <id>", "only those of this trace")
    .option("--parent <id>", "only those nested in this task")
    .option("--limit <count>", "at most this many", "50")
    .option(...JSON_FLAG)
    .action(async (flags) => (await actions()).list(flags));
}
