// Brings a broker's streams in line with the layout, and keeps the mesh's settings with them.
import { JetStreamApiCodes, JetStreamApiError, jetstreamManager } from "@nats-io/jetstream";
import { errors, nanos } from "@nats-io/transport-node";
import { messageOf, parseInput, ReachError } from "../protocol/errors.js";
import { digest } from "../protocol/names.js";
import { type Settings, type SettingsText, settingsSchema } from "../protocol/settings.js";
import { subjects } from "../protocol/subjects.js";
import type { Broker } from "./connection.js";
import { putConsumer } from "./consumers.js";
import { persist, startWait } from "./dial.js";

import { CHORE_CONSUMER, INBOX_CONSUMER, INBOX_STREAM, streams, TASK_STREAM } from "./layout.js";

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
  const chores = { ...shared, durable_name: CHORE_CONSUMER, filter_subject: subjects.chore, max_ack_pending: 100_000 };
  await putConsumer(broker, TASK_STREAM, chores);
  await putConsumer(broker, INBOX_STREAM, { ...shared, durable_name: INBOX_CONSUMER });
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
