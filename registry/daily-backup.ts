import type { BackupShelf } from "../broker/backup-shelf.js";
import { backupOf, countEntries } from "../protocol/backup.js";
import type { Catalog } from "../protocol/catalog.js";
import { stringifyJson } from "../protocol/json.js";

const KEPT_FOR = 30 * 86_400_000;

const dayOf = (time: number): string => new Date(time).toISOString().slice(0, 10);

/**
 * Writes the day's backup if there is none yet, and removes those older than 30 days. Nothing is overwritten, and an
 * empty index is not exported: after a broker is wiped, the backups are needed most.
 */
export async function keepDailyBackup(shelf: BackupShelf, catalog: Catalog, now: number): Promise<void> {
  const backup = backupOf(catalog, now);
  if (Object.values(countEntries(backup)).every((count) => count === 0)) return;
  const days = await shelf.days();
  if (!days.includes(dayOf(now))) await shelf.write(dayOf(now), stringifyJson(backup, 2));
  for (const day of days) if (day < dayOf(now - KEPT_FOR)) await shelf.remove(day);
}
