import { onBullmq, onMesh } from "../lib/uneven.js";

export default {
  title: "p99 of calls to ten agents of which two are 5× slower, at 60% load",
  unit: "ms",
  better: "lower",
  floor: 0.5,
  goal: 0.33,
  contenders: {
    "Agent-Reach": onMesh("calls"),
    "round robin": onMesh("round robin"),
    "least in flight": onMesh("least in flight"),
    "BullMQ, one queue": onBullmq,
  },
  references: { "Agent-Reach, tasks": onMesh("tasks") },
};
