import { writeDeployment } from "../../broker/deployment.js";
import { TASK_STREAM } from "../../broker/layout.js";
import { MeshFolder } from "../../broker/mesh-folder.js";
import { findNatsServer } from "../../broker/nats-binary.js";
import { NatsProcess } from "../../broker/nats-process.js";
import { provision } from "../../broker/provision.js";
import type { SettingsText } from "../../protocol/settings.js";
import { connectionTo } from "./broker.js";
import { cleanUp, tempDir } from "./cleanup.js";
import { freeNodePort, until } from "./until.js";

/** Three provisioned nodes, from the configs that `init` writes. */
export async function testCluster(settings?: SettingsText, { tls = false } = {}) {
  const dir = tempDir();
  const binary = await findNatsServer();
  const ports = [await freeNodePort(), await freeNodePort(), await freeNodePort()];
  const { configs } = await writeDeployment(new MeshFolder(dir), { nodes: ports.map((p) => `127.0.0.1:${p}`), tls });
  const nodes = await Promise.all(
    configs.map(async (config, at) => {
      let run = await NatsProcess.start(binary, config);
      cleanUp(() => run.kill());
      return {
        name: `node-${at + 1}`,
        url: `${tls ? "tls" : "nats"}://127.0.0.1:${ports[at]}`,
        kill: () => run.kill(),
        lameDuck: () => process.kill(run.pid, "SIGUSR2"),
        async restart() {
          await run.kill();
          run = await NatsProcess.start(binary, config);
        },
      };
    }),
  );
  const admin = await connectionTo({ dir });
  await provision(admin, settings);
  return {
    dir,
    env: { REACH_DIR: dir },
    nodes,
    admin,
    /** Waits until every copy of the task stream is current, and gives the node that leads it. */
    settled: () =>
      until(async () => {
        const { cluster } = await admin.jsm.streams.info(TASK_STREAM);
        const current = cluster?.replicas?.filter((replica) => replica.current && !replica.offline);
        return current?.length === 2 && nodes.find(({ name }) => name === cluster?.leader);
      }, "the cluster to settle"),
  };
}
