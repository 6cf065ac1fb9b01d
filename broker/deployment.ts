import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { ReachError } from "../protocol/errors.js";
import { digest, meshId } from "../protocol/names.js";
import { agentHolder, ensureIssued, saveAccounts } from "./identity/credentials.js";
import type { MeshFolder, MeshRecord } from "./mesh-folder.js";
import { nodeConfig } from "./nats-config.js";
import { writePrivateFile } from "./private-file.js";

export type DeploymentOptions = NonNullable<MeshRecord["deployment"]> & { agents?: string[] };

/** Nodes talk to each other on their client port plus this, so 4222 gives NATS's usual 6222. */
export const ROUTE_PORT_OFFSET = 2000;
const DEFAULT_STORAGE = 10 * 1024 ** 3;

const invalid = (problem: string) => new ReachError("INVALID_INPUT", problem);

function parseNodes(list: string[]) {
  const nodes = list.map((text) => {
    const [, host, given = "4222"] = /^(?:(?:nats|tls):\/\/)?([\w.-]+)(?::(\d+))?\/?$/.exec(text.toLowerCase()) ?? [];
    const port = Number(given);
    if (!host || host === "0.0.0.0" || port < 1 || port + ROUTE_PORT_OFFSET > 65_535) {
      throw invalid(`--nodes: "${text}" is not a node's address. Write host or host:port, with a port up to 63535.`);
    }
    return { host, port, routePort: port + ROUTE_PORT_OFFSET, local: /^(localhost|127(\.\d+){3})$/.test(host) };
  });
  if (nodes.length === 0 || nodes.length === 2) {
    throw invalid("--nodes: name one node, or three or more. Two nodes stop when either does.");
  }
  const sockets = nodes.flatMap(({ host, port, routePort }) => [`${host}:${port}`, `${host}:${routePort}`]);
  const twice = sockets.find((socket, at) => sockets.indexOf(socket) !== at);
  if (twice) throw invalid(`--nodes: ${twice} is used twice. Each node takes its port, and that port plus 2000.`);
  return nodes;
}

/** Writes what a broker that others run needs: accounts, one config for each node, certificates and credentials. */
export function writeDeployment(folder: MeshFolder, { agents = [], ...changes }: DeploymentOptions) {
  const holders = [meshId("registry", "*"), meshId("gateway", "*"), ...agents.map(agentHolder)];
  return folder.exclusively(async () => {
    const record = folder.readOrCreate("init");
    const deployment = { ...record.deployment, ...changes };
    deployment.store &&= resolve(deployment.store);
    const nodes = parseNodes(deployment.nodes ?? ["127.0.0.1"]);
    const { names = [], storage = DEFAULT_STORAGE, store = folder.path("store") } = deployment;
    const tls = deployment.tls ?? nodes.some((node) => !node.local);
    const badName = names.find((name) => !/^(\*\.)?[\w.-]+$/.test(name));
    if (badName) throw invalid(`--names: "${badName}" is not a host name. Leave out the scheme and the port.`);

    if (tls) {
      const { writeCertificates } = await import("./identity/certificates.js");
      await writeCertificates(folder, [...nodes.map(({ host }) => host), ...names, "localhost", "127.0.0.1"]);
    } else rmSync(folder.path("nats", "ca.pem"), { force: true });

    const routes = nodes.map(({ host, routePort }) => `${host}:${routePort}`);
    const password = digest(folder.secret(), "route password");
    const configs = nodes.map(({ host, port, routePort, local }, at) => {
      const name = `node-${at + 1}`;
      const bind = local ? host : "0.0.0.0";
      const cluster = { listen: `${bind}:${routePort}`, advertise: `${host}:${routePort}`, routes, password };
      const config = nodeConfig({
        name,
        listen: `${bind}:${port}`,
        advertise: `${host}:${port}`,
        storeDir: join(store, name),
        storageBytes: storage,
        tlsDir: tls ? folder.path("nats") : undefined,
        cluster: nodes.length > 1 ? cluster : undefined,
      });
      const path = folder.path("nats", `${name}.conf`);
      writePrivateFile(path, config);
      return path;
    });

    record.deployment = deployment;
    record.servers = nodes.map(({ host, port }) => `${tls ? "tls" : "nats"}://${host}:${port}`);
    // The account's limit counts every replica, and a stream has three unless a setting says otherwise.
    record.storage_bytes = storage * Math.min(nodes.length, 3);
    try {
      // A revoked member may still read its old folder, so only `creds issue` puts working credentials there again.
      const isBanned = (holder: string) => record.issued.findLast(({ id }) => id === holder)?.revoked_at !== undefined;
      for (const holder of holders) if (!isBanned(holder)) ensureIssued(folder, record, holder);
      return { configs, operatorCreds: ensureIssued(folder, record, meshId("operator", "admin")) };
    } finally {
      saveAccounts(folder, record);
    }
  });
}
