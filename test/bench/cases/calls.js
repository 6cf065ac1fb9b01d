import { moleculer, reach, throughput } from "../lib/contenders.js";

export default {
  title: "calls through the SDK, 64 in flight",
  unit: "calls/s",
  better: "higher",
  floor: 1.2,
  goal: 2,
  contenders: { "Agent-Reach": throughput(64, reach("call")), Moleculer: throughput(64, moleculer) },
};
