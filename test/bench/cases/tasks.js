import { bullmq, reach, throughput } from "../lib/contenders.js";

export default {
  title: "tasks from submit to result, three priorities, 256 in flight",
  unit: "tasks/s",
  better: "higher",
  floor: 1.2,
  goal: 2,
  contenders: {
    "Agent-Reach": throughput(256, reach("task")),
    "BullMQ, appendfsync always": throughput(256, bullmq("always")),
  },
  references: {
    // This can lose a second of accepted work.
    "BullMQ, appendfsync everysec": throughput(256, bullmq("everysec")),
  },
};
