// Each of these starts a broker, a worker and a caller, and gives the caller.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "./stage.js";

export const reach =
  (mode, agent = {}) =>
  async (stage) => {
    const { env } = await stage.mesh();
    await stage.role("reach-agent", agent, env);
    return stage.role("reach-caller", { mode }, env);
  };

export async function moleculer(stage) {
  const transporter = await stage.plainNats();
  await stage.role("moleculer", { transporter, isWorker: true });
  return stage.role("moleculer", { transporter });
}

export async function bareNats(stage) {
  const servers = await stage.plainNats();
  await stage.role("bare-nats", { servers, isWorker: true });
  return stage.role("bare-nats", { servers });
}

export const bullmq = (appendfsync) => async (stage) => {
  const connection = await stage.redis(appendfsync);
  await stage.role("bullmq-worker", { connection });
  return stage.role("bullmq-caller", { connection });
};

/** Starts an HTTP server that echoes, and gives the path of its manifest. */
export async function httpAgent(stage) {
  const port = await freePort();
  await stage.role("http-agent", { port });
  const path = join(stage.folder(), "agent.json");
  const { capacity } = stage.options;
  const endpoint = `http://127.0.0.1:${port}/`;
  writeFileSync(path, JSON.stringify({ agent_id: "echo", endpoint, capacity, capabilities: ["echo"] }));
  return path;
}

const measuring = (method, settings) => (start) => async (stage) => {
  const caller = await start(stage);
  return (seconds) => caller(method, { seconds, ...settings });
};

export const throughput = (inFlight, start) => measuring("throughput", { inFlight })(start);
export const latency = measuring("latency");
