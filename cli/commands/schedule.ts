import type { Command } from "commander";
import type { ScheduleView } from "../../sidecar/schedules/manage.js";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";
import { printTable } from "../output.js";

const manage = () => import("../../sidecar/schedules/manage.js");

function printSchedules({ schedules }: { schedules: ScheduleView[] }): void {
  if (schedules.length === 0) return say("There are no schedules. `agent-reach schedule apply <file>` saves one.");
  printTable(
    ["NAME", "WHEN", "STARTS", "STATE", "NEXT", "FIRED", "SKIPPED", "LAST TASK"],
    schedules.map(({ name, definition, state, next_at, fired, skipped, last }) => [
      name,
      definition.cron ? `${definition.cron} ${definition.timezone ?? "UTC"}` : `every ${definition.every}`,
      String(definition.capability ?? `workflow:${definition.workflow}`),
      state,
      next_at ?? "",
      fired,
      skipped,
      last ? `${last.task} ${last.state ?? ""}` : "",
    ]),
  );
}

const printOne = (schedule: ScheduleView): void => printSchedules({ schedules: [schedule] });

export function register(program: Command): void {
  const schedule = program.command("schedule").description("start tasks and workflows by cron or by interval");

  operatorCommand(schedule, "apply", "save a schedule from a YAML or JSON file")
    .argument("<file>", "a path, or - for the standard input")
    .action(async (file: string, flags: JsonFlag) => {
      const { readDocument } = await import("../read-document.js");
      const { scheduleSchema } = await import("../../protocol/schedule.js");
      const written = (await readDocument(scheduleSchema, file)).written as Record<string, unknown>;
      await report(flags, async (sidecar) => (await manage()).saveSchedule(sidecar, written), printOne);
    });

  operatorCommand(schedule, "list", "show each schedule's next and last tick").action((flags: JsonFlag) =>
    report(flags, async (sidecar) => ({ schedules: await (await manage()).listSchedules(sidecar) }), printSchedules),
  );

  for (const [verb, description] of [
    ["pause", "fire no ticks until it is resumed"],
    ["resume", "start a paused schedule afresh"],
  ] as const) {
    operatorCommand(schedule, verb, description)
      .argument("<name>")
      .action((name: string, flags: JsonFlag) =>
        report(flags, async (sidecar) => (await manage()).pauseSchedule(sidecar, name, verb === "pause"), printOne),
      );
  }

  operatorCommand(schedule, "delete", "remove a schedule; what it has started goes on")
    .argument("<name>")
    .action((name: string, flags: JsonFlag) =>
      report(
        flags,
        ({ directory }) => directory.admin("schedule-delete", { name }),
        () => say(`Deleted ${name}.`),
      ),
    );
}
