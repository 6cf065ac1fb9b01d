import { z } from "zod";
import type { Catalog } from "./catalog.js";
import { parseInput, ReachError } from "./errors.js";
import { ALL_KINDS, archiveOf, type Change, entryOf, type Kind, schemaOf, type ValueOf } from "./index-entries.js";

/** What operators set, in the order of a restore: the policy first, and strict mode after the definitions. */
const CONFIGURED = [
  "policy",
  "capability",
  "intent",
  "dictionary",
  "workflow",
  "schedule",
  "weight",
  "drain",
  "pin",
] as const;
/** What the mesh learned. A restore only adds to it. */
const LEARNED = ["known", "archive"] as const;
export const RESTORED_KINDS = [...CONFIGURED, ...LEARNED] as const;

export interface Backup {
  v: 1;
  created_at: string;
  entries: { [K in Kind]?: ValueOf<K>[] };
}

const backupSchema = z.object({
  v: z.literal(1, "must be 1. This is not a file that `agent-reach backup` wrote"),
  created_at: z.iso.datetime(),
  entries: z.strictObject(Object.fromEntries(ALL_KINDS.map((kind) => [kind, z.array(schemaOf(kind)).optional()]))),
});

export const parseBackup = (value: unknown, what: string): Backup => parseInput(backupSchema, value, what);

export function backupOf(catalog: Catalog, now: number): Backup {
  const kinds = ["agent", ...RESTORED_KINDS] as const;
  const entries = Object.fromEntries(kinds.map((kind) => [kind, [...catalog.all(kind).values()]]));
  return { v: 1, created_at: new Date(now).toISOString(), entries };
}

export const countEntries = ({ entries }: Backup): Record<string, number> =>
  Object.fromEntries(Object.entries(entries).map(([kind, values]) => [kind, values.length]));

/** Schedules that end by themselves. A backup does not say which have, so these come back paused. */
export const unsureSchedules = ({ entries }: Backup, catalog: Catalog): ValueOf<"schedule">[] =>
  (entries.schedule ?? []).filter((saved) => {
    const { until, max_ticks, paused } = saved.definition;
    return (until ?? max_ticks) !== undefined && !paused && catalog.differs(entryOf("schedule", saved));
  });

/**
 * The changes that make the mesh's configuration equal to the backup's. Cards come back archived, since a card says
 * nothing of a process being alive. Throws CONFLICT if something would be lost, unless `replace`.
 */
export function planRestore(backup: Backup, catalog: Catalog, replace: boolean): Change[] {
  const unsure = new Set(unsureSchedules(backup, catalog));
  const schedule = backup.entries.schedule?.map((saved) =>
    unsure.has(saved) ? { ...saved, definition: { ...saved.definition, paused: true } } : saved,
  );
  const { created_at } = backup;
  const entries = { ...backup.entries, schedule };
  const entriesOf = (kind: Kind) => (entries[kind] ?? []).map((value) => entryOf(kind, value));
  const configured = CONFIGURED.flatMap((kind) => {
    const wanted = entriesOf(kind);
    const names = new Set(wanted.map(({ name }) => name));
    const extra = [...catalog.all(kind).keys()].filter((name) => !names.has(name));
    return [...wanted, ...extra.map((name): Change => ({ kind, name }))].filter((change) => catalog.differs(change));
  });
  const lost = configured.filter(({ kind, name }) => catalog.get(kind, name));
  if (lost.length > 0 && !replace) {
    const shown = lost.slice(0, 5).map(({ kind, name }) => `${kind} "${name}"`);
    throw new ReachError(
      "CONFLICT",
      `The restore would change or remove what this mesh holds: ${shown.join(", ")}${lost.length > 5 ? ` and ${lost.length - 5} more` : ""}. Take a backup first, then add --replace (over HTTP, ?replace=true).`,
    );
  }
  const cards = (entries.agent ?? []).map((card) => archiveOf(card, Date.parse(created_at), "restored"));
  const learned = new Map(
    [...LEARNED.flatMap(entriesOf), ...cards].map((entry) => [`${entry.kind} ${entry.name}`, entry]),
  );
  const isNew = ({ kind, name }: Change) =>
    !catalog.get(kind, name) && !(kind === "archive" && catalog.get("agent", name));
  return [...configured, ...[...learned.values()].filter(isNew)];
}
