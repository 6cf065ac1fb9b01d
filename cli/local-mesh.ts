import { rmSync } from "node:fs";
import { PeerBook } from "../broker/federation/peer-book.js";
import { claimPort } from "../broker/free-port.js";
import { type LocalBroker, startLocalBroker } from "../broker/local-broker.js";
import { MeshFolder } from "../broker/mesh-folder.js";
import { writePrivateFile } from "../broker/private-file.js";
import { messageOf, parseInput } from "../protocol/errors.js";
import { type SettingsText, settingsSchema } from "../protocol/settings.js";
import { consoleLink } from "./mesh/console-link.js";
import { toSettingFlags } from "./mesh/flags.js";
import { cliPath, commandFor, natsContext } from "./mesh/hints.js";
import { Part, runCommand } from "./mesh/part.js";

export type PartName = "broker" | "registry" | "gateway" | "federation";

const PEER_CHECK_EVERY = 500;

export interface LocalMeshOptions {
  /** The mesh folder. The default is REACH_DIR. */
  dir?: string;
  /** The gateway's port and the broker's. 0 takes a free one. */
  port: number;
  natsPort: number;
  /** False leaves the registry out until `startPart` asks for it. */
  registry?: boolean;
  settings?: SettingsText;
  storageBytes?: number;
  /** Gets the parts' log lines and news of restarts. The default is stderr. */
  log?: (line: string) => void;
}

export interface LocalMesh {
  readonly dir: string;
  /** The gateway's. */
  readonly url: string;
  readonly broker: LocalBroker;
  /** Commands that work on this mesh, for people to copy. */
  readonly instructions: string;
  /** Of the parts that are running. They are also in pids.json in the mesh folder. */
  pids(): Partial<Record<PartName, number>>;
  /** Ends a part and leaves it down. `kill` is SIGKILL. */
  stopPart(name: PartName, how?: "stop" | "kill"): Promise<void>;
  startPart(name: PartName): Promise<void>;
  stop(): Promise<void>;
}

/** Runs NATS, the registry and a gateway as separate processes, and restarts one that dies. */
export async function startLocalMesh(options: LocalMeshOptions): Promise<LocalMesh> {
  const { settings = {}, storageBytes, log = (line) => console.error(line) } = options;
  parseInput(settingsSchema, settings, "The mesh settings");
  const folder = new MeshFolder(options.dir);
  const { dir } = folder;
  const logTrouble = (line: string) => /\[(WRN|ERR|FTL)\]/.test(line) && log(`nats-server ${line}`);
  const broker = await startLocalBroker({ dir, port: options.natsPort, settings, storageBytes, log: logTrouble });

  let port = options.port;
  let brokerHasRun = false;
  const runBroker = async () => {
    if (brokerHasRun) await broker.restart();
    brokerHasRun = true;
    return { ...broker };
  };
  const pids = () => ({
    broker: parts.broker.pid,
    registry: parts.registry.pid,
    gateway: parts.gateway.pid,
    federation: parts.federation.pid,
  });
  // With this the Python SDK starts an agent's sidecar, wherever this program is installed.
  const command = [process.execPath, cliPath()];
  const changed = () => {
    try {
      writePrivateFile(folder.path("pids.json"), JSON.stringify({ v: 1, up: process.pid, ...pids(), command }));
    } catch (error) {
      log(`pids.json cannot be written: ${error}`);
    }
  };
  const events = { say: log, changed };
  const parts: Record<PartName, Part> = {
    broker: new Part("broker", runBroker, events),
    registry: new Part("registry", () => runCommand(["registry", ...toSettingFlags(settings)], dir, log), events),
    gateway: new Part("gateway", () => runCommand(["sidecar", "--port", String(port)], dir, log), events),
    federation: new Part("federation", () => runCommand(["federate", "serve"], dir, log), events),
  };
  let peerWatch: NodeJS.Timeout | undefined;
  /** The bridges' process starts with the first peer, and follows later changes itself. */
  const watchForPeers = async (pause = PEER_CHECK_EVERY) => {
    try {
      if (new PeerBook(dir).names().length > 0) return await parts.federation.start();
    } catch (error) {
      log(messageOf(error));
      pause *= 20;
    }
    if (!stopped) peerWatch = setTimeout(watchForPeers, pause);
  };
  let stopped = false;
  const stop = async () => {
    stopped = true;
    clearTimeout(peerWatch);
    for (const part of [parts.federation, parts.gateway, parts.registry, parts.broker]) await part.end("stop");
    await broker.stop();
    rmSync(folder.path("pids.json"), { force: true });
  };

  try {
    await parts.broker.start();
    port = await claimPort(port, "--port");
    await Promise.all([parts.gateway.start(), options.registry === false || parts.registry.start()]);
    await watchForPeers();
  } catch (error) {
    await stop();
    throw error;
  }
  const url = `http://127.0.0.1:${port}`;
  return {
    dir,
    url,
    broker,
    instructions: [
      "In a browser (this link signs in for an hour):",
      `  ${consoleLink(dir, url)}`,
      "Over HTTP:",
      `  curl -H "Authorization: Bearer $(${commandFor(dir)} token)" ${url}/v1/agents`,
      "Over NATS:",
      `  ${natsContext("agent-reach", folder, broker.operatorCreds)}`,
      "  nats kv ls REACH_INDEX",
    ].join("\n"),
    pids,
    stopPart: (name, how = "stop") => parts[name].end(how),
    startPart: (name) => parts[name].start(),
    stop,
  };
}
