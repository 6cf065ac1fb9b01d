import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { SettingsText } from "../protocol/settings.js";
import { Broker } from "./connection.js";
import { freePort } from "./free-port.js";
import { provision } from "./layout.js";
import { findNatsServer } from "./nats-binary.js";
import { NatsProcess } from "./nats-process.js";
import { obtainTicket } from "./ticket.js";

export interface LocalBrokerOptions {
  /** The mesh folder. */
  dir: string;
  /** 0 takes a free one. */
  port: number;
  settings?: SettingsText;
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

/** Starts a nats-server on loopback with everything that a mesh needs, and leaves its address in the mesh folder. */
export async function startLocalBroker({ dir, port, settings }: LocalBrokerOptions): Promise<LocalBroker> {
  const binary = await findNatsServer();
  const listen = `127.0.0.1:${port || (await freePort())}`;
  const url = `nats://${listen}`;
  const config = join(dir, "nats.conf");
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  writeFileSync(config, JSON.stringify({ listen, jetstream: { store_dir: dir, sync_interval: "always" } }));
  writeFileSync(join(dir, "broker.json"), JSON.stringify({ v: 1, servers: [url] }));
  let server = await NatsProcess.start(binary, config);
  const broker = await Broker.connect(await obtainTicket({ dir }, { role: "registry" }));
  await provision(broker, settings).finally(() => broker.close());
  return {
    url,
    dir,
    operatorCreds: join(dir, "creds", "operator-local.creds"),
    clientCreds: join(dir, "creds", "client-local.creds"),
    get pid() {
      return server.pid;
    },
    get exited() {
      return server.exited;
    },
    kill: () => server.kill(),
    stop: () => server.stop(),
    async restart() {
      await server.stop();
      server = await NatsProcess.start(binary, config);
    },
  };
}
