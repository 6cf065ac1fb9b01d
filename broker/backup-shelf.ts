import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Broker } from "./connection.js";
import { BACKUP_BUCKET } from "./layout.js";
import { randomId } from "./random-id.js";
import { readPages } from "./stream-reader.js";

const FILE_NAME = /^reach-backup-(\d{4}-\d\d-\d\d)\.json$/;

export const backupFileName = (day: string): string => `reach-backup-${day}.json`;

const daysIn = (names: string[]): string[] => names.flatMap((name) => FILE_NAME.exec(name)?.[1] ?? []).sort();

/** Where daily backups are kept. A day is written as 2031-05-17, in UTC. */
export interface BackupShelf {
  readonly place: string;
  days(): Promise<string[]>;
  read(day: string): Promise<string>;
  write(day: string, text: string): Promise<unknown>;
  remove(day: string): Promise<unknown>;
}

/** The folder if one is given or REACH_BACKUP_DIR names one, and else the broker's object store. */
export async function openShelf(broker: Broker, folder = process.env.REACH_BACKUP_DIR): Promise<BackupShelf> {
  if (folder) return folderShelf(folder);
  const { Objm } = await import("@nats-io/obj");
  const store = await new Objm(broker.js).open(BACKUP_BUCKET);
  return {
    place: `the object store ${BACKUP_BUCKET}`,
    // The client's own list() leaves a consumer behind each time.
    async days() {
      const objects: { name: string; deleted?: boolean }[] = [];
      for await (const page of readPages(broker, `OBJ_${BACKUP_BUCKET}`, `$O.${BACKUP_BUCKET}.M.>`, 0)) {
        objects.push(...page.map((message) => message.json<(typeof objects)[number]>()));
      }
      return daysIn(objects.filter(({ deleted }) => !deleted).map(({ name }) => name));
    },
    read: async (day) => Buffer.from((await store.getBlob(backupFileName(day))) ?? []).toString(),
    write: (day, text) => store.putBlob({ name: backupFileName(day) }, Buffer.from(text)),
    remove: (day) => store.delete(backupFileName(day)),
  };
}

async function folderShelf(folder: string): Promise<BackupShelf> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const pathOf = (day: string) => join(folder, backupFileName(day));
  return {
    place: folder,
    days: async () => daysIn(await readdir(folder)),
    read: (day) => readFile(pathOf(day), "utf8"),
    write: (day, text) => writeWhole(pathOf(day), text),
    remove: (day) => rm(pathOf(day), { force: true }),
  };
}

/** The file appears complete or not at all. */
export async function writeWhole(path: string, text: string): Promise<void> {
  const partial = `${path}.${randomId(8)}.partial`;
  try {
    await writeFile(partial, text, { mode: 0o600, flush: true });
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}
