import { JetStreamApiCodes, JetStreamApiError, jetstreamManager, type StreamConfig } from "@nats-io/jetstream";
import { errors, nanos } from "@nats-io/transport-node";
import { messageOf, parseInput, ReachError } from "../protocol/errors.js";
import { digest } from "../protocol/names.js";
import { type Settings, type SettingsText, settingsSchema } from "../protocol/settings.js";
import { subjects } from "../protocol/subjects.js";
import type { Broker } from "./connection.js";
import { persist, startWait } from "./dial.js";

export const INDEX_BUCKET = "REACH_INDEX";
export const BLOB_BUCKET = "REACH_BLOBS";
export const BACKUP_BUCKET = "REACH_BACKUPS";
export const RUN_TIMES_BUCKET = "REACH_RUN_TIMES";
export const INDEX_STREAM = `KV_${INDEX_BUCKET}`;
export const BLOB_STREAM = `OBJ_${BLOB_BUCKET}`;
export const TASK_STREAM = "REACH_TASKS";
export const INBOX_STREAM = "REACH_INBOX";
export const DESCENDANTS_STREAM = "REACH_DESCENDANTS";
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

function streams(settings: Settings, inboxBytes = -1): StreamDefinition[] {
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

const parseSettings = (text: unknown): Settings => parseInput(settingsSchema, text, "The mesh settings");

async function storedMetadata(broker: Broker): Promise<Record<string, string>> {
  // A cluster ignores requests during an election, so asking again beats a long wait.
  const jsm = await jetstreamManager(broker.nc, { checkAPI: false, timeout: 1500 });
  const info = await jsm.streams.info(TASK_STREAM).catch((error: unknown) => {
    if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound) return undefined;
    throw error;
  });
  return info?.config.metadata ?? {};
}

/** How long a cluster may take to elect its leaders. */
const ELECTION_WAIT = 30_000;
const NO_SUITABLE_PEERS = 10_005;
const INSUFFICIENT_STORAGE = 10_047;

const isElecting = (error: unknown): boolean =>
  error instanceof errors.TimeoutError ||
  error instanceof errors.RequestError ||
  (error instanceof Error && error.name === "JetStreamNotEnabled") ||
  (error instanceof JetStreamApiError && (error.status === 503 || error.code === NO_SUITABLE_PEERS));

function explainStorage(error: unknown): never {
  if (error instanceof JetStreamApiError && error.code === INSUFFICIENT_STORAGE) {
    throw new ReachError("SETUP", "The broker has too little storage for the streams. Free disk, or raise --storage.");
  }
  if (!isElecting(error)) throw error;
  const fix = "Check that JetStream is on, that most nodes are up, and that replicas is no more than their number.";
  throw new ReachError("BROKER_UNAVAILABLE", `The broker's storage is not ready (${messageOf(error)}). ${fix}`);
}

/** Creates or updates every stream and bucket. Settings that `changes` leaves out keep their stored values. */
export function provision(broker: Broker, changes: SettingsText = {}): Promise<Settings> {
  const wait = Math.max(startWait(), ELECTION_WAIT);
  return persist(wait, isElecting, () => applyLayout(broker, changes)).catch(explainStorage);
}

/** A tenth of the storage, but never less than the inbox holds: a lower limit would evict accepted submissions. */
async function inboxLimit({ jsm }: Broker, { replicas }: Settings, exists: boolean): Promise<number> {
  const { max_storage } = (await jsm.getAccountInfo()).limits;
  if (max_storage <= 0) return -1;
  const share = Math.floor(max_storage / replicas / 10);
  if (!exists) return share;
  const { state, config } = await jsm.streams.info(INBOX_STREAM);
  return state.bytes > share / 2 && config.max_bytes > share ? config.max_bytes : Math.max(share, state.bytes);
}

async function applyLayout(broker: Broker, changes: SettingsText): Promise<Settings> {
  const { cluster, server_name } = broker.nc.info ?? {};
  // A lone server with leaf nodes gives its own name as its cluster's.
  const defaults = cluster && cluster !== server_name ? { replicas: "3" } : {};
  const stored = await storedMetadata(broker);
  const text = { ...defaults, ...JSON.parse(stored.settings ?? "{}"), ...changes };
  const settings = parseSettings(text);
  const existing = new Set(await broker.jsm.streams.names().next());
  const inboxBytes = await inboxLimit(broker, settings, existing.has(INBOX_STREAM));
  const configs = streams(settings, inboxBytes).map((definition) => ({
    num_replicas: settings.replicas,
    ...definition,
  }));
  const layout = digest(JSON.stringify(configs));
  // The inbox goes first: while its reservation is more than a shrunken store has, every other update is refused.
  configs.sort((a, b) => Number(b.name === INBOX_STREAM) - Number(a.name === INBOX_STREAM));
  for (const config of configs) {
    // A stream with one replica cannot be updated while its node is down, which must not stop a registry's start.
    if (existing.has(config.name) && stored.layout === layout) continue;
    await (existing.has(config.name) ? broker.jsm.streams.update(config.name, config) : broker.jsm.streams.add(config));
  }
  const shared = { ack_policy: "explicit", ack_wait: nanos(settings.lease), max_waiting: 100_000 } as const;
  const { consumers } = broker.jsm;
  const createOrUpdate = { action: "" } as Parameters<typeof consumers.add>[2];
  const chores = { ...shared, durable_name: CHORE_CONSUMER, filter_subject: subjects.chore, max_ack_pending: 100_000 };
  await consumers.add(TASK_STREAM, chores, createOrUpdate);
  await consumers.add(INBOX_STREAM, { ...shared, durable_name: INBOX_CONSUMER }, createOrUpdate);
  // Last, because members take stored settings as the sign that the layout is complete.
  await broker.jsm.streams.update(TASK_STREAM, { metadata: { settings: JSON.stringify(text), layout } });
  return settings;
}

export async function readSettings(broker: Broker): Promise<Settings> {
  const stored = () => persist(ELECTION_WAIT, isElecting, () => storedMetadata(broker)).catch(explainStorage);
  const text = await persist(
    startWait(),
    (error) => error instanceof ReachError,
    async () => {
      const { settings } = await stored();
      if (settings) return JSON.parse(settings);
      throw new ReachError("SETUP", "This broker holds no mesh yet. Run `agent-reach registry` against it once.");
    },
  );
  return parseSettings(text);
}
