import { Worker } from "bullmq";

export default ({ connection }) =>
  new Worker("echo", async (job) => job.data, { connection, concurrency: 256 }).waitUntilReady();
