import { Worker } from "bullmq";
import { bullmqSender } from "../lib/bullmq-sender.js";
import { AGENTS, CAPACITY, poissonLoad, serve } from "../lib/uneven.js";

export default async function ({ payload, connection, isWorker }) {
  if (!isWorker) return poissonLoad(payload, [await bullmqSender(connection)]);
  const start = ({ slowness }) =>
    new Worker("echo", (job) => serve(slowness)(job.data), { connection, concurrency: CAPACITY });
  return Promise.all(AGENTS.map((agent) => start(agent).waitUntilReady()));
}
