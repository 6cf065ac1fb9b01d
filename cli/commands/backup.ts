import { statSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { stringifyJson } from "../../protocol/json.js";
import { type JsonFlag, operatorCommand, report, say } from "../operator.js";
import { printJson } from "../output.js";

export const describeCounts = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .flatMap(([kind, count]) => (count > 0 ? `${kind} ${count}` : []))
    .join(", ") || "nothing";

export function register(program: Command): void {
  operatorCommand(
    program,
    "backup",
    "export cards, dictionary, policy, operator controls, saved workflows and schedules",
  )
    .argument("[path]", "a file or a folder to write to, or - for the standard output", ".")
    .option("--list", "list the registry's daily backups")
    .action(async (path: string, flags: JsonFlag & { list?: boolean }) => {
      const { backupFileName, openShelf, writeWhole } = await import("../../broker/backup-shelf.js");
      const { backupOf, countEntries } = await import("../../protocol/backup.js");
      const { messageOf, ReachError } = await import("../../protocol/errors.js");
      if (flags.list) {
        return report(
          flags,
          async ({ broker }) => {
            const shelf = await openShelf(broker);
            return { place: shelf.place, days: await shelf.days() };
          },
          ({ place, days }) => say(`Daily backups in ${place}: ${days.join(", ") || "none yet"}`),
        );
      }
      if (path === "-")
        return report({}, ({ directory, clock }) => backupOf(directory.catalog, clock.now()), printJson);
      return report(
        flags,
        async ({ directory, clock }) => {
          const backup = backupOf(directory.catalog, clock.now());
          const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
          const file = isFolder ? join(path, backupFileName(backup.created_at.replaceAll(":", "-"))) : path;
          await writeWhole(file, stringifyJson(backup, 2)).catch((error: unknown) => {
            throw new ReachError("INVALID_INPUT", `${file} cannot be written (${messageOf(error)}). Check the path.`);
          });
          return { file, entries: countEntries(backup) };
        },
        ({ file, entries }) => say(`Wrote ${file}: ${describeCounts(entries)}.`),
      );
    });
}
