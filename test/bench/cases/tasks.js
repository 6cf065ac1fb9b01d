import { bullmq, reach, throughput } from "../lib/contenders.js";

export default {
  title: "tasks from submit to result, three priorities, 256 in flight",
  unit: "tasks/s",
  better: "higher",
  floor: 1.2,
  goal: 2,
  contenders: {
    // As many at once as BullMQ's worker may run.
    "Agent-Reach": throughput(256, reach("task", { capacity: 256 })),
    "BullMQ, appendfsync always": throughput(256, bullmq("always")),
  },
  references: {
    "Agent-Reach, capacity 20": throughput(256, reach("task")),
    // This can lose a second of accepted work.
    "BullMQ, appendfsync everysec": throughput(256, bullmq("everysec")),
  },
};
