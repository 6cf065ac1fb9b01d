import { bareNats, latency, moleculer, reach } from "../lib/contenders.js";

export default {
  title: "one call at a time, p50",
  unit: "ms",
  better: "lower",
  floor: 1.1,
  // What a bare NATS request takes, beside Moleculer.
  goal: 0.85,
  contenders: { "Agent-Reach": latency(reach("call")), Moleculer: latency(moleculer) },
  references: { "a bare NATS request": latency(bareNats) },
};
