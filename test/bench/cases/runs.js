import { throughput } from "../lib/contenders.js";

export const workflows = async (stage) => {
  const { env } = await stage.mesh();
  await stage.role("reach-agent", {}, env);
  return stage.role("reach-runs", {}, env);
};

const flows = async (stage) => {
  const connection = await stage.redis("always");
  await stage.role("bullmq-flows", { connection, isWorker: true });
  return stage.role("bullmq-flows", { connection });
};

export default {
  title: "runs of a 3-step workflow (two, then a join), 64 in flight",
  unit: "runs/s",
  better: "higher",
  floor: 1,
  goal: 2,
  contenders: {
    "Agent-Reach": throughput(64, workflows),
    "BullMQ flows, appendfsync always": throughput(64, flows),
  },
};
