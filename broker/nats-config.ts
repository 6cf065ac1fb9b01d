import { join } from "node:path";
import type { Authority } from "./identity/authority.js";
import type { MeshRecord } from "./mesh-folder.js";

/** JSON is valid in a NATS config, and quotes every value safely. */
const render = (entries: object): string =>
  Object.entries(entries)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}: ${JSON.stringify(value, null, 2)}\n`)
    .join("");

/** Who may connect. It holds no secret, and is the same for every node. */
export function accountsConfig(authority: Authority, record: MeshRecord): string {
  return render({
    operator: authority.operatorJwt(),
    system_account: authority.systemAccount,
    resolver_preload: authority.accountJwts(record),
  });
}

export interface NodeConfig {
  name: string;
  /** `host:port` for clients. */
  listen: string;
  /** The address that other nodes give to their clients. */
  advertise?: string;
  storeDir: string;
  storageBytes: number;
  /** Where this node finds server.pem, server.key and ca.pem. Without it there is no TLS. */
  tlsDir?: string;
  cluster?: { listen: string; advertise: string; routes: string[]; password: string };
}

/** One node's config. It expects accounts.conf beside it. */
export function nodeConfig({ name, listen, advertise, storeDir, storageBytes, tlsDir, cluster }: NodeConfig): string {
  const tls = tlsDir && { cert_file: join(tlsDir, "server.pem"), key_file: join(tlsDir, "server.key"), timeout: 5 };
  const settings = render({
    server_name: name,
    listen,
    client_advertise: advertise,
    // Without this an acknowledged write can be lost with the machine's power.
    jetstream: { store_dir: storeDir, max_file_store: storageBytes, sync_interval: "always" },
    // A full resolver takes revocations while it runs, keeps them, and shares them with the other nodes.
    resolver: { type: "full", dir: join(storeDir, "accounts"), interval: "10s" },
    // A frozen member loses its share of queue groups after 40 s. The default is minutes.
    ping_interval: "10s",
    ping_max: 3,
    authorization: { timeout: 10 },
    // Members move to another node as soon as this one announces its shutdown.
    lame_duck_grace_period: "5s",
    lame_duck_duration: "30s",
    tls,
    cluster: cluster && {
      name: "agent-reach",
      listen: cluster.listen,
      advertise: cluster.advertise,
      authorization: { user: "route", password: cluster.password },
      routes: cluster.routes.map((route) => `nats://route:${cluster.password}@${route}`),
      tls: tls && { ...tls, ca_file: join(tlsDir, "ca.pem") },
    },
  });
  return `# Written by agent-reach, which replaces it each time.\n${settings}include "accounts.conf"\n`;
}
