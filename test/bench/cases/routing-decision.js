const among = (cards) => async (stage) => {
  const router = await stage.role("router", { cards });
  return (seconds) => router("microseconds", { seconds });
};

export default {
  title: "one routing decision with constraints and a canary, where most cards offer the same tag",
  unit: "µs",
  better: "lower",
  floor: 2,
  goal: 1.5,
  contenders: { "among 5,000 cards": among(5000), "among 50 cards": among(50) },
  references: { "among 500 cards": among(500) },
};
