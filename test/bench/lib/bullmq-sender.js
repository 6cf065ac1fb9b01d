import { Queue, QueueEvents } from "bullmq";

/** Gives a function that adds a job with the number `n`, and resolves to its result. */
export async function bullmqSender(connection) {
  // The stream is long enough that no event is trimmed before it is read.
  const queue = new Queue("echo", { connection, streams: { events: { maxLen: 10_000 } } });
  const events = new QueueEvents("echo", { connection, lastEventId: "0" });
  await events.waitUntilReady();

  // One listener is faster than `job.waitUntilFinished`, which also polls once for each job.
  const waiting = new Map();
  events.on("completed", ({ jobId, returnvalue }) => {
    waiting.get(jobId)(returnvalue);
    waiting.delete(jobId);
  });
  return async (payload, n, priority) => {
    const jobId = `job-${n}`;
    const result = new Promise((resolve) => waiting.set(jobId, resolve));
    await queue.add("echo", payload, { jobId, priority });
    return result;
  };
}
