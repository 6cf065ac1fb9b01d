import { percentile } from "../lib/statistics.js";

/** The default `backlogLimit` is a million, which would take this load over half an hour to reach. */
const POOL = { replicas: 2, slots: 10, workMs: 100, backlogLimit: 1000 };
const CAPACITY = (POOL.replicas * POOL.slots * 1000) / POOL.workMs;
/** High priority alone would use 60% of the capacity. */
const LOAD = { rate: 3 * CAPACITY, highEvery: 5, seconds: 8 };
/** The figures leave out the time in which the queues fill. */
const FULL_AFTER = 4000;

const MIXES = {
  calls: { high: "calls", low: "calls" },
  tasks: { high: "tasks", low: "tasks" },
  "high tasks, low calls": { high: "tasks", low: "calls" },
  "high calls, low tasks": { high: "calls", low: "tasks" },
};

const timeOf = (fates, share) =>
  percentile(
    fates.map(({ ms }) => ms),
    share,
  ) ?? Infinity;
const times = (fates) => `p50 ${timeOf(fates, 0.5).toFixed(0)} ms, p99 ${timeOf(fates, 0.99).toFixed(0)} ms`;

function judge(fates, ran) {
  const served = fates.filter((fate) => fate.served);
  const other = fates.filter((fate) => !fate.served && !fate.refused);
  const [high, low] = ["high", "low"].map((priority) =>
    fates.filter((fate) => fate.priority === priority && fate.due >= FULL_AFTER),
  );
  const shed = low.filter((fate) => fate.refused);
  const end = LOAD.seconds * 1000;
  const done = served.filter(({ due, ms }) => due + ms >= FULL_AFTER && due + ms < end);
  const goodput = (done.length * 1000) / (end - FULL_AFTER);
  const runs = new Set(ran);
  return [
    {
      claim: "high is all served, within 3× the work's time",
      figures: `${high.filter((fate) => fate.served).length} of ${high.length}, ${times(high)}`,
      holds: high.every((fate) => fate.served) && timeOf(high, 0.99) <= 3 * POOL.workMs,
    },
    {
      claim: "low is shed at once, as BUSY with a retry hint",
      figures: [`${shed.length} of ${low.length}, ${times(shed)}`, ...new Set(other.map(({ code }) => code))].join(
        ", ",
      ),
      holds: shed.length > low.length / 2 && other.length === 0 && timeOf(shed, 0.99) <= POOL.workMs,
    },
    {
      claim: "the agents stay 85% busy",
      figures: `${goodput.toFixed(0)} of ${CAPACITY}/s`,
      holds: goodput >= 0.85 * CAPACITY,
    },
    {
      claim: "what was admitted ran once, and nothing else ran",
      figures: `${served.length} served, ${ran.length} runs`,
      holds: ran.length === served.length && served.every(({ n }) => runs.has(n)),
    },
  ];
}

async function examine(stage) {
  const { env } = await stage.mesh();
  const agents = await stage.role("overload", { isWorker: true, ...POOL }, env);
  const caller = await stage.role("overload", {}, env);
  const findings = [];
  for (const [mix, kinds] of Object.entries(MIXES)) {
    if (!mix.match(process.env.BENCH_ONLY ?? "")) continue;
    const judged = judge(await caller("offer", { ...LOAD, kinds }), await agents("takeRuns"));
    findings.push(...judged.map((finding) => ({ ...finding, claim: `${mix}: ${finding.claim}` })));
  }
  return findings;
}

export default {
  title: `${LOAD.rate} requests/s, a fifth of them high, for two agents that can do ${CAPACITY}/s at ${POOL.workMs} ms each`,
  examine,
};
