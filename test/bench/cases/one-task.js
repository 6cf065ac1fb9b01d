import { bullmq, latency, reach } from "../lib/contenders.js";

export default {
  title: "one task at a time from submit to result, p50",
  unit: "ms",
  better: "lower",
  floor: 1.5,
  goal: 1,
  contenders: { "Agent-Reach": latency(reach("task")), "BullMQ, appendfsync always": latency(bullmq("always")) },
};
