import { workflows } from "./runs.js";

export default {
  title: "time of a 1,000-step chain over that of a 100-step one",
  unit: "×",
  better: "lower",
  floor: 12,
  goal: 10,
  contenders: {
    async "Agent-Reach"(stage) {
      const caller = await workflows(stage);
      return () => caller("growth", { shape: "chain" });
    },
  },
};
