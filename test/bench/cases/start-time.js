import { httpAgent } from "../lib/contenders.js";

async function startingSidecar(stage) {
  const mesh = await stage.mesh();
  const manifest = await httpAgent(stage);
  return async () => {
    const start = performance.now();
    const sidecar = await stage.sidecar(mesh, [manifest]);
    const seconds = (performance.now() - start) / 1000;
    await sidecar.stop();
    return seconds;
  };
}

export default {
  title: "a sidecar with an HTTP agent, from its start to /readyz",
  unit: "s",
  better: "lower",
  floor: 0.6,
  goal: 0.3,
  contenders: { "Agent-Reach": startingSidecar },
};
