import { type Backup, countEntries, planRestore, unsureSchedules } from "../../protocol/backup.js";
import type { Change } from "../../protocol/index-entries.js";
import { stringifyJson } from "../../protocol/json.js";
import type { Directory } from "./directory.js";

const PART_BYTES = 256 * 1024;

/** Makes the mesh's configuration equal to the backup's. One that was interrupted can be run again. */
export async function restoreBackup(directory: Directory, backup: Backup, replace: boolean) {
  await directory.sync();
  const changes = planRestore(backup, directory.catalog, replace);
  const paused = unsureSchedules(backup, directory.catalog).map(({ name }) => name);
  let part: Change[] = [];
  let bytes = 0;
  for (const change of changes) {
    const size = Buffer.byteLength(stringifyJson(change));
    if (bytes + size > PART_BYTES && part.length > 0) {
      await directory.admin("restore", part);
      [part, bytes] = [[], 0];
    }
    part.push(change);
    bytes += size;
  }
  await directory.admin("restore", part);
  return { created_at: backup.created_at, entries: countEntries(backup), changed: changes.length, paused };
}
