import { setTimeout as sleep } from "node:timers/promises";
import { MIB, processGauge } from "../lib/gauges.js";
import { TOKEN } from "../lib/stage.js";

const [SMALL, LARGE] = [10_000, 100_000];
/** Long enough for a sweep to look at the queue. */
const PAUSE = 2500;
/** Bytes for each further task. A gateway's list has a row of 84 bytes for each, in a table that grows by halves. */
const ALLOWED = { submitter: 20, agent: 20, gateway: 170 };

async function examine(stage) {
  const mesh = await stage.mesh();
  const gauges = Object.fromEntries(Object.keys(ALLOWED).map((name) => [name, processGauge(stage, name)]));
  const envOf = (name) => ({ ...mesh.env, ...gauges[name].env });
  const gateway = await stage.sidecar({ env: envOf("gateway") });
  await stage.role("backlog", { isWorker: true }, envOf("agent"));
  await stage.role("reach-agent", { capacity: 256 }, mesh.env);
  const submitter = await stage.role("backlog", {}, envOf("submitter"));

  async function readAfter(count) {
    await submitter("submit", { capability: "behind", count });
    const list = await fetch(`${gateway.url}/v1/tasks?state=routing`, {
      headers: { authorization: `Bearer ${TOKEN}` },
    });
    if (!(await list.json()).tasks?.length) throw new Error("The gateway lists no queued task.");
    await sleep(PAUSE);
    return Promise.all(Object.values(gauges).map(({ read }) => read()));
  }
  // A submitter remembers its last 16,384 tasks, however they ended. That cache is full before the first reading.
  await submitter("submit", { capability: "echo", count: 17_000 });
  const small = await readAfter(SMALL);
  const large = await readAfter(LARGE - SMALL);

  return Object.entries(ALLOWED).map(([name, allowed], at) => {
    const each = ((large[at].heap - small[at].heap) * MIB) / (LARGE - SMALL);
    const both = (measure) => `${measure} ${small[at][measure].toFixed(1)} → ${large[at][measure].toFixed(1)} MiB`;
    return {
      claim: `${name}: the heap grows by at most ${allowed} B a task`,
      figures: `${each.toFixed(0)} B; ${both("heap")}, ${both("RSS")}`,
      holds: each <= allowed,
    };
  });
}

export default { title: "memory with 10,000 queued tasks, and with 100,000", examine };
