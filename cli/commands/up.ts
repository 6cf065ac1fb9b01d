import type { Command } from "commander";
import { addSettingFlags, parsePort, parseStorage } from "../mesh/flags.js";
import { stopOnSignal } from "../signals.js";

interface Flags {
  port: number;
  natsPort: number;
  registry: boolean;
  storage?: number;
}

export function register(program: Command): void {
  const command = program
    .command("up")
    .description("run a mesh on this machine: NATS, the registry and a gateway")
    .option("--port <port>", "the gateway's port; 0 finds a free one", parsePort, 7700)
    .option("--nats-port <port>", "the broker's port; 0 finds a free one", parsePort, 4222)
    .option("--no-registry", "leave the registry out")
    .option("--storage <size>", "what the broker may store (three quarters of the free disk)", parseStorage);
  const settings = addSettingFlags(command);
  command.action(async ({ storage, ...flags }: Flags) => {
    const { startLocalMesh } = await import("../local-mesh.js");
    const starting = startLocalMesh({ ...flags, storageBytes: storage, settings: settings() });
    stopOnSignal(async () => (await starting).stop());
    const { url, broker, instructions } = await starting;
    console.log(`The mesh is up: gateway ${url}, broker ${broker.url}\n\n${instructions}\n\nCtrl-C stops it.`);
  });
}
