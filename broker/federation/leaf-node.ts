// Each link has a small nats-server of its own, with one account and no storage. A peer thus never holds a connection
// to the mesh's broker, and a link can come and go without a restart of that broker, which a leaf listener would need.
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type NatsConnection } from "@nats-io/transport-node";
import { messageOf } from "../../protocol/errors.js";
import { freePort } from "../free-port.js";
import { findNatsServer } from "../nats-binary.js";
import { NatsProcess } from "../nats-process.js";
import { writePrivateFile } from "../private-file.js";
import { randomId } from "../random-id.js";
import { certify } from "./invitation.js";
import { formatAddress, type Peer, type PeerBook } from "./peer-book.js";

const ACCOUNT = "PEER";
const RESTART_PAUSE = 1000;

/** The subjects that this side listens under, and those that it sends to. */
export interface Sides {
  own: string;
  other: string;
}

function sidesOf({ link }: Peer): Sides {
  const [host, guest] = ["reach.bridge.host", "reach.bridge.guest"];
  return link.listen ? { own: host, other: guest } : { own: guest, other: host };
}

async function leafConfig(book: PeerBook, { name, link }: Peer): Promise<object> {
  const { address, listen, secret, ca } = link;
  const file = (base: string) => book.folderOf(name).path("nats", base);
  if (listen) {
    if (ca) await certify(book, name, address.host);
    return {
      listen: formatAddress(listen),
      no_advertise: true,
      authorization: { user: "peer", password: secret, account: ACCOUNT, timeout: 10 },
      tls: ca && { cert_file: file("server.pem"), key_file: file("server.key"), timeout: 10 },
    };
  }
  if (ca) writePrivateFile(file("ca.pem"), ca);
  const url = `${ca ? "tls" : "nats"}://peer:${secret}@${formatAddress(address)}`;
  const tls = ca && { ca_file: file("ca.pem"), timeout: 10 };
  return { reconnect: "500ms", remotes: [{ url, account: ACCOUNT, tls, first_info_timeout: "10s" }] };
}

/** This mesh's end of the link to one peer. */
export class LeafNode {
  readonly nc: NatsConnection;
  readonly sides: Sides;
  readonly #stopped = new AbortController();
  readonly #kept: Promise<void>;
  #server: NatsProcess;

  private constructor(nc: NatsConnection, sides: Sides, server: NatsProcess, launch: () => Promise<NatsProcess>) {
    this.nc = nc;
    this.sides = sides;
    this.#server = server;
    this.#kept = this.#keep(launch);
  }

  /** `complain` gets what goes wrong on the link, such as a refused secret or certificate. */
  static async start(book: PeerBook, peer: Peer, complain: (problem: string) => void): Promise<LeafNode> {
    const sides = sidesOf(peer);
    const [binary, port, leafnodes] = await Promise.all([findNatsServer(), freePort(), leafConfig(book, peer)]);
    const login = { user: "bridge", pass: randomId() };
    const listen = `127.0.0.1:${port}`;
    const permissions = { publish: [`${sides.other}.>`], subscribe: [`${sides.own}.>`] };
    const config = book.folderOf(peer.name).path("nats", "leaf.conf");
    const settings = {
      server_name: sides.own.replaceAll(".", "-"),
      listen,
      no_sys_acc: true,
      ping_interval: "2s",
      ping_max: 3,
      authorization: { timeout: 10 },
      accounts: { [ACCOUNT]: { users: [{ user: login.user, password: login.pass, permissions }] } },
      leafnodes,
    };
    writePrivateFile(config, `${JSON.stringify(settings, null, 2)}\n`);
    const log = (line: string) => {
      const [, problem] = /\[ERR\] (?:\S+ - lid(?:_ws)?:\d+ - )?(.*)/.exec(line) ?? [];
      if (problem) complain(problem.replaceAll(peer.link.secret, "…"));
    };
    const launch = () =>
      NatsProcess.start(binary, config, log).catch((error: unknown) => {
        complain(messageOf(error));
        throw error;
      });
    const server = await launch();
    try {
      const nc = await connect({
        ...login,
        servers: listen,
        inboxPrefix: `${sides.own}.reply`,
        maxReconnectAttempts: -1,
        reconnectTimeWait: 200,
        ignoreAuthErrorAbort: true,
        noAsyncTraces: true,
      });
      return new LeafNode(nc, sides, server, launch);
    } catch (error) {
      await server.stop();
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#stopped.abort();
    await this.nc.close();
    await Promise.all([this.#server.stop(), this.#kept]);
  }

  async #keep(launch: () => Promise<NatsProcess>): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      await this.#server.exited;
      if (!(await sleep(RESTART_PAUSE, true, { signal }).catch(() => false))) return;
      this.#server = await launch().catch(() => this.#server);
    }
    await this.#server.stop();
  }
}
