import { Sidecar, type SidecarOptions } from "../sidecar/sidecar.js";
import type { Backend } from "./backend.js";

/** Runs a sidecar inside this process. */
export async function embed(options: SidecarOptions): Promise<Backend> {
  const sidecar = await Sidecar.start(options);
  return {
    id: sidecar.id,
    tasks: sidecar.tasks,
    runs: sidecar.runs,
    call: sidecar.call.bind(sidecar),
    broadcast: sidecar.broadcast.bind(sidecar),
    ping: sidecar.ping.bind(sidecar),
    close: sidecar.close.bind(sidecar),
    agents: async (all) => sidecar.directory.agents(all),
  };
}
