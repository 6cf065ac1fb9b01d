import { setTimeout as sleep } from "node:timers/promises";

const PROCESSES = 2;
const SIDECARS = 1000;
/** Two heartbeats. */
const IDLE_SECONDS = 10;

/** Joining is measured once, whatever the number of runs. */
async function observe(stage) {
  const { env } = await stage.mesh();
  const hosts = await Promise.all(
    Array.from({ length: PROCESSES }, (_, n) => stage.role("many-agents", { name: `p${n}` }, env)),
  );
  const onAll = (method, argument) => Promise.all(hosts.map((host) => host(method, argument)));
  const total = async (field) => (await onAll("usage")).reduce((sum, usage) => sum + usage[field], 0);
  const start = performance.now();
  await onAll("join", { count: SIDECARS / PROCESSES });
  const joined = (performance.now() - start) / 1000;
  await onAll("converge", { total: SIDECARS });
  const converged = (performance.now() - start) / 1000;
  await sleep(2000);
  const cpuBefore = await total("cpuSeconds");
  await sleep(IDLE_SECONDS * 1000);
  const idle = (100 * ((await total("cpuSeconds")) - cpuBefore)) / IDLE_SECONDS;
  return { joined, converged, idle, memory: (await total("rss")) / 2 ** 20 };
}

let observation;
const figure = (name) => async (stage) => {
  observation ??= observe(stage);
  const figures = await observation;
  return () => figures[name];
};

export default {
  title: "1,000 sidecars with an agent each, in two processes",
  unit: "",
  better: "lower",
  contenders: { "seconds until all know all": figure("converged") },
  references: {
    "seconds until all have joined": figure("joined"),
    "their resident memory, MiB": figure("memory"),
    "their idle CPU, % of one core": figure("idle"),
  },
};
