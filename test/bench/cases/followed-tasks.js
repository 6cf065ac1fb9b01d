import { throughput } from "../lib/contenders.js";

const tasks = (followed) => async (stage) => {
  const mesh = await stage.mesh();
  if (followed) await stage.sidecar(mesh);
  await stage.role("reach-agent", {}, mesh.env);
  return stage.role("reach-caller", { mode: "task" }, mesh.env);
};

export default {
  title: "tasks from submit to result, 256 in flight, while a gateway indexes them",
  unit: "tasks/s",
  better: "higher",
  contenders: { "with a gateway": throughput(256, tasks(true)) },
  references: { "with none": throughput(256, tasks(false)) },
};
