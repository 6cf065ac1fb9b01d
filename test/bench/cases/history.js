import { setTimeout as sleep } from "node:timers/promises";
import { TOKEN } from "../lib/stage.js";

const TASKS = Number(process.env.BENCH_TASKS ?? 100_000);
const AGENTS = Number(process.env.BENCH_AGENTS ?? 1000);
/** Lets the agents report, so that the overview and the costs have something to show. */
const PAUSE = 6000;

const PAGES = {
  "newest tasks": "/v1/tasks",
  "failed tasks": "/v1/tasks?state=failed",
  "a tenant's 1,000 tasks": "/v1/tasks?tenant=tenant-7&limit=1000",
  "routing history": "/v1/traces",
  "a trace of 10 tasks": "/v1/traces/trace-501",
  "a trace of 1,000 tasks": "/v1/traces/large",
  agents: "/v1/agents",
  overview: "/v1/overview",
  "costs by agent": "/v1/costs?by=agent",
  metrics: "/metrics",
};

async function open({ url }, path) {
  const start = performance.now();
  const response = await fetch(url + path, { headers: { authorization: `Bearer ${TOKEN}` } });
  const text = await response.text();
  if (!response.ok || text.length < 200) throw new Error(`${path} answered ${response.status}: ${text}`);
  return performance.now() - start;
}

async function prepare(stage) {
  const mesh = await stage.mesh();
  const [gateway, filler] = await Promise.all([
    stage.sidecar(mesh),
    stage.role("history-filler", {}, { ...mesh.env, REACH_LOG_LEVEL: "error" }),
  ]);
  await filler("fill", { count: TASKS });
  const atOnce = await open(gateway, "/v1/tasks");
  const cold = await open(await stage.sidecar(mesh), "/v1/tasks");
  const hosts = await Promise.all(["a", "b"].map((name) => stage.role("many-agents", { name }, mesh.env)));
  await Promise.all(hosts.map((host) => host("join", { count: AGENTS / 2 })));
  await filler("call");
  await sleep(PAUSE);
  return { gateway, atOnce, cold };
}

let prepared;
const figure = (read) => async (stage) => {
  prepared ??= prepare(stage);
  const scene = await prepared;
  return () => read(scene);
};

async function slowest({ gateway }) {
  const times = [];
  for (const path of Object.values(PAGES)) times.push(await open(gateway, path));
  return Math.max(...times);
}

export default {
  title: `lists and traces, with ${TASKS.toLocaleString("en")} stored tasks and ${AGENTS.toLocaleString("en")} agents`,
  unit: "ms",
  better: "lower",
  floor: 1000,
  goal: 300,
  contenders: { "the slowest page": figure(slowest) },
  references: {
    ...Object.fromEntries(
      Object.entries(PAGES).map(([name, path]) => [name, figure(({ gateway }) => open(gateway, path))]),
    ),
    "a list at the flood's end": figure(({ atOnce }) => atOnce),
    "a new gateway's first list": figure(({ cold }) => cold),
  },
};
