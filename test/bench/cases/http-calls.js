import { httpAgent, throughput } from "../lib/contenders.js";
import { freePort, TOKEN } from "../lib/stage.js";

async function throughSidecars(stage) {
  const mesh = await stage.mesh();
  await stage.sidecar(mesh, [await httpAgent(stage)]);
  const { url } = await stage.sidecar(mesh);
  return stage.role("http-caller", { url, token: TOKEN });
}

async function a2a(stage) {
  const port = await freePort();
  await stage.role("a2a", { port, isWorker: true });
  return stage.role("a2a", { port });
}

export default {
  title: "calls by HTTP → sidecar → sidecar → HTTP, 64 in flight",
  unit: "calls/s",
  better: "higher",
  floor: 1.2,
  goal: 2,
  contenders: { "Agent-Reach": throughput(64, throughSidecars), "A2A SDK, client to server": throughput(64, a2a) },
};
