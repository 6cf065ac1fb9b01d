import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { httpAgent } from "../lib/contenders.js";
import { brokerGauge, processGauge } from "../lib/gauges.js";
import { TOKEN } from "../lib/stage.js";
import { median } from "../lib/statistics.js";

const SECONDS = Number(process.env.BENCH_SECONDS ?? 600);
const RATE = Number(process.env.BENCH_RATE ?? 20);
const SAMPLES = 27;
/** What is retained can level off only once the retention has passed, so it is a tenth of the run. */
const SETTINGS = { retention: `${SECONDS / 10}s` };

/** How far the median of the last third may lie above that of the middle third. */
const ALLOWED = {
  heap: 0.5,
  RSS: 16,
  store: 4,
  timers: 15,
  handles: 5,
  connections: 2,
  subscriptions: 30,
  consumers: 8,
};
const IN_MIB = ["heap", "RSS", "store"];

function judge(name, samples, measure) {
  const thirds = [0, 1, 2].map((third) => samples.slice((third * SAMPLES) / 3, ((third + 1) * SAMPLES) / 3));
  const medians = thirds.map((third) => median(third.map((sample) => sample[measure])));
  const text = medians.map((figure) => figure.toFixed(IN_MIB.includes(measure) ? 1 : 0)).join(" → ");
  return {
    claim: `${name}: ${measure} levels off`,
    figures: IN_MIB.includes(measure) ? `${text} MiB` : text,
    holds: medians[2] - medians[1] <= ALLOWED[measure],
  };
}

async function examine(stage) {
  const gauges = { broker: await brokerGauge(stage) };
  const watched = (name, env) => {
    gauges[name] = processGauge(stage, name);
    // Some of the work fails on purpose, with a warning each time.
    return { ...env, ...gauges[name].env, REACH_LOG_LEVEL: "error" };
  };
  const env = await (await stage.role("mesh", { settings: SETTINGS }, watched("registry", gauges.broker.env)))("env");
  const gateway = await stage.sidecar({ env: watched("gateway", env) });
  await stage.sidecar({ env: watched("HTTP agent's sidecar", env) }, [await httpAgent(stage)]);
  for (const name of ["quick", "slow"]) await stage.role("soak-agent", { name }, watched(`${name} agent`, env));
  const host = await stage.role("soak-agent", { name: "visitor" }, watched("visitors' host", env));
  const client = await stage.role("soak-client", { gateway: gateway.url, token: TOKEN }, watched("client", env));

  const start = performance.now();
  const running = () => performance.now() - start < SECONDS * 1000;
  async function visitAndLeave() {
    for (let n = 0; running(); n++) await host("visit", { ms: 5000, version: n % 4 === 0 ? `v1.${n}` : undefined });
  }
  async function visitAndDie() {
    while (running()) {
      const doomed = await stage.role("soak-agent", { name: "visitor" }, env);
      await sleep(25_000);
      await doomed("die").catch(() => undefined);
    }
  }
  const samples = Object.fromEntries(Object.keys(gauges).map((name) => [name, []]));
  async function watch() {
    for (let n = 1; n <= SAMPLES; n++) {
      await sleep(Math.max(0, start + (n * SECONDS * 1000) / SAMPLES - performance.now()));
      for (const [name, { read }] of Object.entries(gauges)) {
        const sample = await read();
        samples[name].push(sample);
        const { BENCH_SAMPLES: file } = process.env;
        if (file) appendFileSync(file, `${JSON.stringify({ n, name, ...sample })}\n`);
      }
    }
  }
  const load = client("run", { seconds: SECONDS, rate: RATE });
  const [{ sent, wrong }] = await Promise.all([load, watch(), visitAndLeave(), visitAndDie()]);

  const mistakes = Object.entries(wrong).map(([kind, { count, message }]) => `${count} × ${kind} (${message})`);
  return [
    {
      claim: "every request ends as it should",
      figures: [`${sent.toLocaleString("en")} requests`, ...mistakes].join("; "),
      holds: mistakes.length === 0,
    },
    ...Object.entries(samples).flatMap(([name, taken]) =>
      Object.keys(taken[0]).map((measure) => judge(name, taken, measure)),
    ),
  ];
}

export default {
  title: `${SECONDS} s of mixed work at ${RATE} requests/s while agents come and go; medians of each third`,
  onlyByName: true,
  examine,
};
