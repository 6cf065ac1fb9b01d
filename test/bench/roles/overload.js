import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../dist/index.js";
import { openLoop } from "../lib/open-loop.js";

async function agents({ replicas, slots, workMs, backlogLimit }) {
  let ran = [];
  const work = async (payload) => {
    await sleep(workMs);
    ran.push(payload.n);
    return payload;
  };
  for (let n = 0; n < replicas; n++) {
    await connect({ agentId: `work:pool:${n}`, capacity: slots, backlogLimit, capabilities: { work } });
  }
  return {
    /** The requests that have run since it was last asked. */
    takeRuns() {
      const taken = ran;
      ran = [];
      return taken;
    },
  };
}

async function caller({ payload: bytes }) {
  const mesh = await connect();
  const text = "x".repeat(bytes);
  const SEND = {
    calls: (payload, priority) => mesh.call("work", payload, { priority }),
    tasks: async (payload, priority) => (await mesh.submit("work", payload, { priority })).result(),
  };
  return {
    /** Every `highEvery`th request is high. Gives each one's fate, with times that count from when it was due. */
    async offer({ rate, seconds, highEvery, kinds }) {
      const fates = [];
      const start = performance.now();
      await openLoop(rate, seconds, async (n, dueAt) => {
        const priority = n % highEvery === 0 ? "high" : "low";
        const fate = await SEND[kinds[priority]]({ n, text }, priority).then(
          (echo) => ({ served: echo.n === n }),
          ({ code, notStarted, retryAfterMs }) => ({
            refused: code === "BUSY" && notStarted && retryAfterMs > 0,
            code,
          }),
        );
        fates.push({ n, priority, due: dueAt - start, ms: performance.now() - dueAt, ...fate });
      });
      return fates;
    },
  };
}

export default (parameters) => (parameters.isWorker ? agents(parameters) : caller(parameters));
