import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Broker } from "../../broker/connection.js";
import { ROUTE_PORT_OFFSET, writeDeployment } from "../../broker/deployment.js";
import { TASK_STREAM } from "../../broker/layout.js";
import { MeshFolder } from "../../broker/mesh-folder.js";
import { findNatsServer } from "../../broker/nats-binary.js";
import { NatsProcess } from "../../broker/nats-process.js";
import { provision } from "../../broker/provision.js";
import { obtainTicket } from "../../broker/ticket.js";
import type { SettingsText } from "../../protocol/settings.js";
import { fillStore } from "../support/storage.js";
import { freeNodePort, until } from "../support/until.js";
import { deadEnd, Link } from "./link.js";

export interface Node {
  name: string;
  port: number;
  /** The links between this node and the others, whichever side dialled. */
  routes: Link[];
  start(): Promise<void>;
  kill(): Promise<void>;
  signal(signal: NodeJS.Signals): void;
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

async function nodeAt(dir: string, name: string, port: number, config: string): Promise<Node> {
  const binary = await findNatsServer();
  const log = (line: string) => appendFileSync(join(dir, `${name}.log`), `${line}\n`);
  let run: NatsProcess | undefined;
  process.on("exit", () => void run?.kill());
  return {
    name,
    port,
    routes: [],
    async start() {
      run = await NatsProcess.start(binary, config, log);
    },
    kill: async () => run?.kill(),
    signal: (signal) => void (run && process.kill(run.pid, signal)),
  };
}

/** Changes a config so that the node neither dials nor tells anyone an address that would bypass a link. */
async function routeThroughLinks(node: Node, others: Node[], config: string): Promise<void> {
  const nowhere = await deadEnd();
  const routeOf = ({ port }: Node) => `127.0.0.1:${port + ROUTE_PORT_OFFSET}`;
  let text = readFileSync(config, "utf8").replace(
    `"advertise": "${routeOf(node)}"`,
    `"advertise": "${nowhere}", "no_advertise": true`,
  );
  for (const other of others) {
    // Only one of each pair gets through. Behind links, two nodes that both dial keep dropping each other's routes.
    const link = node.name < other.name ? await Link.to(other.port + ROUTE_PORT_OFFSET) : undefined;
    if (link) for (const end of [node, other]) end.routes.push(link);
    text = text.replace(`@${routeOf(other)}`, `@${link?.address ?? nowhere}`);
  }
  writeFileSync(config, text);
}

/** Provisioned nodes, from the configs that `init` writes. The harness's own connection goes through no link. */
export async function startCluster(dir: string, size: number, settings: SettingsText) {
  const folder = new MeshFolder(join(dir, "mesh"));
  const ports = await Promise.all(Array.from({ length: size }, freeNodePort));
  const { configs } = await writeDeployment(folder, { nodes: ports.map((port) => `127.0.0.1:${port}`) });
  const nodes = await Promise.all(configs.map((config, at) => nodeAt(dir, `node-${at + 1}`, ports[at], config)));
  for (const [at, node] of nodes.entries()) {
    const text = readFileSync(configs[at], "utf8").replace(/^client_advertise: .*\n/m, "");
    // A running server raises an account's limit again only if its own is well above that.
    writeFileSync(
      configs[at],
      text.replace(/"max_file_store": \d+/, (limit) => `${limit}0`),
    );
    await routeThroughLinks(node, nodes.toSpliced(at, 1), configs[at]);
  }
  await Promise.all(nodes.map((node) => node.start()));
  const admin = await Broker.connect(await obtainTicket({ dir: folder.dir }, { role: "operator" }));
  await provision(admin, settings);

  return {
    nodes,
    admin,
    /** Waits until every copy of the task stream is current, and gives the node that leads it. */
    settled: () =>
      until(
        async () => {
          const { cluster } = await admin.jsm.streams.info(TASK_STREAM);
          if (size === 1) return nodes[0];
          const current = cluster?.replicas?.filter((replica) => replica.current && !replica.offline);
          return current?.length === size - 1 && nodes.find(({ name }) => name === cluster?.leader);
        },
        "the cluster to settle",
        120_000,
      ),
    fillStore: () => fillStore(folder.dir, admin),
  };
}
