import { existsSync, readdirSync, statfsSync, statSync } from "node:fs";
import { join } from "node:path";
import { ReachError } from "../protocol/errors.js";
import { meshId } from "../protocol/names.js";
import type { SettingsText } from "../protocol/settings.js";
import { Broker } from "./connection.js";
import { claimPort } from "./free-port.js";
import { ensureIssued, saveAccounts } from "./identity/credentials.js";
import { MeshFolder } from "./mesh-folder.js";
import { findNatsServer } from "./nats-binary.js";
import { nodeConfig } from "./nats-config.js";
import { NatsProcess } from "./nats-process.js";
import { writePrivateFile } from "./private-file.js";
import { provision } from "./provision.js";
import { obtainTicket } from "./ticket.js";

export interface LocalBrokerOptions {
  /** The mesh folder. */
  dir: string;
  /** 0 takes a free one. */
  port: number;
  settings?: SettingsText;
  /** What JetStream may store. The default is three quarters of the room on the folder's disk. */
  storageBytes?: number;
  /** Gets each line that nats-server prints. */
  log?: (line: string) => void;
}

export interface LocalBroker {
  readonly url: string;
  readonly dir: string;
  /** Of the current run, as is `exited`. */
  readonly pid: number;
  readonly exited: Promise<unknown>;
  /** Paths of credentials files. */
  readonly operatorCreds: string;
  readonly clientCreds: string;
  kill(): Promise<void>;
  restart(): Promise<void>;
  stop(): Promise<void>;
}

function roomFor(folder: MeshFolder): number {
  const store = folder.path("store");
  const files = existsSync(store) ? readdirSync(store, { recursive: true, encoding: "utf8" }) : [];
  const used = files.reduce(
    (sum, file) => sum + (statSync(join(store, file), { throwIfNoEntry: false })?.size ?? 0),
    0,
  );
  const { bavail, bsize } = statfsSync(folder.dir);
  return Math.floor((used + bavail * bsize) * 0.75);
}

/** Brings the folder's keys, credentials and config up to date for a broker on `port`. */
function prepare(folder: MeshFolder, port: number, storageBytes = roomFor(folder)) {
  const listen = `127.0.0.1:${port}`;
  const url = `nats://${listen}`;
  const record = { ...folder.readOrCreate("up"), servers: [url], storage_bytes: storageBytes };
  const operatorCreds = ensureIssued(folder, record, meshId("operator", "local"));
  const clientCreds = ensureIssued(folder, record, meshId("client", "local"));
  saveAccounts(folder, record);
  const config = folder.path("nats", "local.conf");
  // The account's limit is the one that counts. Unlike the server's, it may fall below what streams have reserved.
  writePrivateFile(
    config,
    nodeConfig({ name: "local", listen, storeDir: folder.path("store"), storageBytes: 2 ** 50 }),
  );
  return { url, operatorCreds, clientCreds, config };
}

/** Starts a nats-server on loopback with everything that a mesh needs, and leaves its address in the mesh folder. */
export async function startLocalBroker(options: LocalBrokerOptions): Promise<LocalBroker> {
  const folder = new MeshFolder(options.dir);
  const { dir } = folder;
  let unlock: (() => void) | undefined;
  let server: NatsProcess | undefined;
  // Two servers on one store would corrupt it.
  const lock = () => {
    const held = unlock ?? folder.tryLock("broker");
    if (typeof held === "function") return held;
    const fix = "Use that one, stop it, or set REACH_DIR to another folder.";
    throw new ReachError("SETUP", `A mesh is already running from ${dir}, in process ${held}. ${fix}`);
  };
  const stop = async () => {
    await server?.stop();
    unlock?.();
    unlock = undefined;
  };

  try {
    unlock = lock();
    const binary = await findNatsServer();
    const port = await claimPort(options.port, "--nats-port");
    const { config, ...paths } = await folder.exclusively(() => prepare(folder, port, options.storageBytes));
    let run = await NatsProcess.start(binary, config, options.log);
    server = run;
    const broker = await Broker.connect(await obtainTicket({ dir }, { role: "registry" }));
    await provision(broker, options.settings).finally(() => broker.close());
    return {
      ...paths,
      dir,
      get pid() {
        return run.pid;
      },
      get exited() {
        return run.exited;
      },
      kill: () => run.kill(),
      stop,
      async restart() {
        await run.stop();
        unlock = lock();
        run = await NatsProcess.start(binary, config, options.log);
        server = run;
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
