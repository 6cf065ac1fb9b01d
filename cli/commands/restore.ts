import type { Command } from "commander";
import type { Broker } from "../../broker/connection.js";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";
import { describeCounts } from "./backup.js";

const DAILY = /^(latest|\d{4}-\d\d-\d\d)$/;

async function readDaily(broker: Broker, wanted: string): Promise<string> {
  const { openShelf } = await import("../../broker/backup-shelf.js");
  const { ReachError } = await import("../../protocol/errors.js");
  const shelf = await openShelf(broker);
  const days = await shelf.days();
  const day = days.findLast((each) => wanted === "latest" || each === wanted);
  if (day) return shelf.read(day);
  const held = days.length > 0 ? `It holds ${days.join(", ")}.` : "Give a file, or set REACH_BACKUP_DIR.";
  throw new ReachError("NOT_FOUND", `There is no backup "${wanted}" in ${shelf.place}. ${held}`);
}

export function register(program: Command): void {
  operatorCommand(
    program,
    "restore",
    "bring back the dictionary, policy, operator controls, saved workflows and schedules",
  )
    .argument("<backup>", "a file, - for the standard input, or a daily backup: a date or `latest`")
    .option("--replace", "overwrite and remove what differs from the backup")
    .action(async (source: string, flags: JsonFlag & { replace?: boolean }) => {
      const { readText } = await import("../read-text.js");
      const { parseBackup } = await import("../../protocol/backup.js");
      const { MAX_PAYLOAD_BYTES, Payload, payloadTooLarge } = await import("../../protocol/payload.js");
      const { restoreBackup } = await import("../../sidecar/routing/restore.js");
      const parse = (text: string) => parseBackup(Payload.fromJson(text, source).value, source);
      const file = DAILY.test(source) ? undefined : parse(await readText(source, MAX_PAYLOAD_BYTES, payloadTooLarge));
      await report(
        flags,
        async ({ broker, directory }) =>
          restoreBackup(directory, file ?? parse(await readDaily(broker, source)), flags.replace ?? false),
        ({ created_at, entries, paused }) => {
          say(`Restored the backup of ${created_at}: ${describeCounts(entries)}.`);
          for (const name of paused)
            say(`The schedule ${name} is paused, as it may have ended. If not: agent-reach schedule resume ${name}`);
        },
      );
    });
}
