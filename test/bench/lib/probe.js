// Preloaded into a process whose memory is watched. Each of its threads answers on a socket with what it holds.
import { createHook } from "node:async_hooks";
import { createServer } from "node:net";
import { getHeapSpaceStatistics, writeHeapSnapshot } from "node:v8";
import { isMainThread } from "node:worker_threads";

// Node's own list of resources leaves out the timers that do not keep the process alive.
const timers = new Set();
createHook({
  init: (id, type) => type === "Timeout" && timers.add(id),
  destroy: (id) => timers.delete(id),
  trackPromises: false,
}).enable();

let samples = 0;
createServer((socket) => {
  // The second pass frees the buffers that the first found dead.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
  const handles = process.getActiveResourcesInfo().filter((type) => type !== "Timeout").length;
  const spaces = getHeapSpaceStatistics();
  const young = spaces.find(({ space_name }) => space_name === "new_space").physical_space_size;
  // Under a light load the compiler is still at work after ten minutes.
  const code = spaces
    .filter(({ space_name }) => /^(code|trusted)_/.test(space_name))
    .reduce((sum, { space_used_size }) => sum + space_used_size, 0);
  if (isMainThread && process.env.BENCH_SNAPSHOTS?.split(",").includes(String(++samples))) {
    writeHeapSnapshot(`${process.env.BENCH_NAME}.${samples}.heapsnapshot`);
  }
  socket.end(JSON.stringify({ heap: heapUsed - code + arrayBuffers, rss, young, timers: timers.size, handles }));
})
  .listen(`${process.env.BENCH_PROBE}.${isMainThread ? "main" : "keeper"}`)
  .unref();
