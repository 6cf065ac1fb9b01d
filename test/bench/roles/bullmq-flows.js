import { FlowProducer, QueueEvents, Worker } from "bullmq";
import { echoLoad } from "../lib/load.js";

async function work(job) {
  if (job.name !== "join") return job.data;
  const [a, b] = Object.values(await job.getChildrenValues());
  return { n: a.n, text: b.text };
}

export default async function ({ payload: bytes, connection, isWorker }) {
  if (isWorker) return new Worker("flow", work, { connection, concurrency: 256 }).waitUntilReady();
  const producer = new FlowProducer({ connection });
  const events = new QueueEvents("flow", { connection, lastEventId: "0" });
  await events.waitUntilReady();

  const waiting = new Map();
  events.on("completed", ({ jobId, returnvalue }) => {
    waiting.get(jobId)?.(returnvalue);
    waiting.delete(jobId);
  });
  return echoLoad(bytes, async (data, n) => {
    const jobId = `run-${n}`;
    const result = new Promise((resolve) => waiting.set(jobId, resolve));
    const children = ["a", "b"].map((name) => ({ name, queueName: "flow", data }));
    await producer.add({ name: "join", queueName: "flow", opts: { jobId }, children });
    return result;
  });
}
