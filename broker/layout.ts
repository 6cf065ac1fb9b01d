import type { StreamConfig } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import { type Settings, settingsSchema } from "../protocol/settings.js";
import { subjects } from "../protocol/subjects.js";

export const INDEX_BUCKET = "REACH_INDEX";
export const BLOB_BUCKET = "REACH_BLOBS";
export const BACKUP_BUCKET = "REACH_BACKUPS";
export const RUN_TIMES_BUCKET = "REACH_RUN_TIMES";
export const INDEX_STREAM = `KV_${INDEX_BUCKET}`;
export const BLOB_STREAM = `OBJ_${BLOB_BUCKET}`;
export const TASK_STREAM = "REACH_TASKS";
export const INBOX_STREAM = "REACH_INBOX";
const DESCENDANTS_STREAM = "REACH_DESCENDANTS";
export const SPEND_STREAM = "REACH_SPEND";
export const TRACE_STREAM = "REACH_TRACES";
export const USAGE_STREAM = "REACH_USAGE";
export const SESSION_STREAM = "REACH_SESSIONS";
export const AUDIT_STREAM = "REACH_AUDIT";

/** Durable consumers that every sidecar may pull from. */
export const CHORE_CONSUMER = "chores";
export const INBOX_CONSUMER = "inbox";

const DAY = 86_400_000;

type StreamDefinition = Partial<StreamConfig> & { name: string };

export function streams(settings: Settings, inboxBytes = -1): StreamDefinition[] {
  const bucket = { allow_direct: true, allow_rollup_hdrs: true, discard: "new" } as const;
  const counters = { allow_msg_counter: true, max_msgs_per_subject: 1 };
  return [
    {
      name: INDEX_STREAM,
      subjects: [`$KV.${INDEX_BUCKET}.>`],
      ...bucket,
      deny_delete: true,
      max_msgs_per_subject: 1,
      republish: { src: `$KV.${INDEX_BUCKET}.>`, dest: subjects.index(">") },
    },
    {
      // No limit on size, count or age: a full stream would evict accepted work.
      name: TASK_STREAM,
      subjects: [
        subjects.task("*"),
        subjects.alias("*"),
        subjects.run("*"),
        subjects.queue("*", "*"),
        subjects.timer("*"),
        subjects.chore,
      ],
      allow_atomic: true,
      allow_msg_schedules: true,
      allow_direct: true,
      max_consumers: 100_000,
      republish: { src: "reach.>", dest: subjects.bell("reach.>"), headers_only: true },
    },
    {
      name: INBOX_STREAM,
      subjects: [subjects.public("submit", ">"), subjects.client("*", "submit", ">")],
      // Message ids are stream-wide, so with any window one client could suppress another's submission. Only a stream
      // with a source may do without one, hence a source that nothing is ever written to.
      duplicate_window: 0,
      sources: [{ name: INDEX_STREAM, filter_subject: `$KV.${INDEX_BUCKET}.nothing` }],
      // Plain clients write here unchecked, and a full store would refuse the outcomes of running tasks.
      max_bytes: inboxBytes,
      discard: "new",
    },
    { name: BLOB_STREAM, subjects: [`$O.${BLOB_BUCKET}.C.>`, `$O.${BLOB_BUCKET}.M.>`], ...bucket },
    {
      name: DESCENDANTS_STREAM,
      subjects: [subjects.descendants("*")],
      ...counters,
      storage: "memory",
      max_age: nanos(DAY),
      max_msgs: 200_000,
    },
    {
      name: SESSION_STREAM,
      subjects: [subjects.session("*")],
      storage: "memory",
      max_msgs_per_subject: 1,
      max_msgs: 200_000,
      max_age: nanos(settings.retention),
    },
    { name: SPEND_STREAM, subjects: [subjects.spend("*", "*")], ...counters, max_age: nanos(366 * DAY) },
    {
      // Journeys of calls can be lost without harm, so they do not wait for fsync. That needs a single replica.
      name: TRACE_STREAM,
      subjects: [subjects.trace("*")],
      persist_mode: "async",
      num_replicas: 1,
      allow_direct: true,
      max_age: nanos(settings.retention),
      max_bytes: 256 * 1024 * 1024,
    },
    {
      // A limit for each subject, so that routing decisions cannot crowd denials out.
      name: AUDIT_STREAM,
      subjects: [subjects.event("decision"), subjects.event("denied")],
      persist_mode: "async",
      num_replicas: 1,
      allow_direct: true,
      max_age: nanos(settings.retention),
      max_msgs_per_subject: 100_000,
      max_msg_size: 16 * 1024,
    },
    {
      name: `KV_${RUN_TIMES_BUCKET}`,
      subjects: [`$KV.${RUN_TIMES_BUCKET}.>`],
      ...bucket,
      max_msgs_per_subject: 1,
      max_age: nanos(7 * DAY),
    },
    { name: `OBJ_${BACKUP_BUCKET}`, subjects: [`$O.${BACKUP_BUCKET}.C.>`, `$O.${BACKUP_BUCKET}.M.>`], ...bucket },
    { name: USAGE_STREAM, subjects: [subjects.usage], allow_direct: true, max_age: nanos(settings.retention) },
  ];
}

/** Grants name these one by one. Every other stream is open to sidecars, to read and to write. */
const GUARDED = [INDEX_STREAM, INBOX_STREAM, AUDIT_STREAM, `KV_${RUN_TIMES_BUCKET}`, `OBJ_${BACKUP_BUCKET}`];

export const sharedStreams = (): StreamDefinition[] =>
  streams(settingsSchema.parse({})).filter(({ name }) => !GUARDED.includes(name));
