const SCALE = Number(process.env.BENCH_SCALE ?? 1);

const holding = (queued, retained) => async (stage) => {
  const { env } = await stage.mesh();
  await stage.role("reach-agent", { capacity: 256 }, env);
  const caller = await stage.role("backlog-keeper", {}, env);
  await caller("fill", { queued: queued * SCALE, retained: retained * SCALE });
  return async (seconds) => 1e6 / (await caller("throughput", { seconds, inFlight: 256 }));
};

export default {
  title: "the time for a task with an idempotency key, 256 in flight, as the store grows",
  unit: "µs",
  better: "lower",
  floor: 1.5,
  goal: 1.1,
  contenders: {
    "100,000 queued, 1,000,000 kept": holding(100_000, 1_000_000),
    "10,000 queued, 100,000 kept": holding(10_000, 100_000),
  },
};
