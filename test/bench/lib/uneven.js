// The uneven pool: ten agents of capacity 4, two of them 5× slower, under open-loop traffic at 60% of their capacity.
import { setTimeout as sleep } from "node:timers/promises";
import { percentile } from "./statistics.js";

const MEDIAN_MS = 20;
const SIGMA = 0.5;
const UTILISATION = 0.6;

export const CAPACITY = 4;
export const CALLERS = 8;
export const AGENTS = Array.from({ length: 10 }, (_, n) => ({ id: `work:pool:${n}`, slowness: n < 2 ? 5 : 1 }));

const meanMs = MEDIAN_MS * Math.exp(SIGMA ** 2 / 2);
const PER_MS = UTILISATION * AGENTS.reduce((sum, { slowness }) => sum + CAPACITY / (meanMs * slowness), 0);

const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
const gap = () => -Math.log(1 - Math.random()) / PER_MS;

/** An echo that takes a log-normal time. */
export const serve = (slowness) => (payload) => sleep(slowness * MEDIAN_MS * Math.exp(SIGMA * normal()), payload);

/** The methods of the callers' role. Each of `callers` is a function that sends a payload and resolves to its echo. */
export function poissonLoad(bytes, callers) {
  const text = "x".repeat(Math.max(0, bytes - JSON.stringify({ n: 1_000_000, text: "" }).length));
  let sent = 1_000_000;
  async function send(dueAt) {
    const n = sent++;
    const echo = await callers[Math.floor(Math.random() * callers.length)]({ n, text }, n);
    if (echo?.n !== n || echo.text !== text) throw new Error(`Request ${n} got a wrong echo: ${JSON.stringify(echo)}`);
    return performance.now() - dueAt;
  }
  return {
    /** In milliseconds from the time at which each request was due, so a stalled sender hides nothing. */
    async p99({ seconds }) {
      const times = [];
      const end = performance.now() + seconds * 1000;
      for (let dueAt = performance.now(); dueAt < end; dueAt += gap()) {
        while (performance.now() < dueAt) await sleep(1);
        times.push(send(dueAt));
      }
      return percentile(await Promise.all(times), 0.99);
    },
  };
}

const measured = (caller) => (seconds) => caller("p99", { seconds });

/** Round robin and least in flight run on our own transport, so only the choice of agent differs. */
export const onMesh = (strategy) => async (stage) => {
  const { env } = await stage.mesh();
  await stage.role("uneven-agents", {}, env);
  return measured(await stage.role("uneven-callers", { strategy }, env));
};

export async function onBullmq(stage) {
  const connection = await stage.redis("always");
  await stage.role("uneven-bullmq", { connection, isWorker: true });
  return measured(await stage.role("uneven-bullmq", { connection }));
}
