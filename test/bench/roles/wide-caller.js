import { readFileSync } from "node:fs";
import { median } from "../lib/statistics.js";
import { CALLERS } from "../wide/callers.js";
import { check, readExactly, withBigInts } from "../wide/payloads.js";

const MIN_RUNS = 3;
/** A cell that has taken this many times its due stops with fewer. */
const PATIENCE = 3;
const WARM_UP_LANES = 16;

export default async function ({ caller: name, ...parameters }) {
  const caller = await CALLERS[name](parameters);
  const loaded = new Map();

  function load(file) {
    if (loaded.has(file)) return loaded.get(file);
    const text = readFileSync(file, "utf8");
    const value = caller.takesValues ? withBigInts(readExactly(text)) : readExactly(text);
    return loaded.set(file, { file, text, value }).get(file);
  }

  async function time(feature, payload) {
    const start = performance.now();
    const read = await caller[feature](payload);
    const ms = performance.now() - start;
    check(read(), payload.value, feature === "broadcast" || feature === "ask" ? 2 : 1);
    return ms;
  }

  const send = caller.time ?? time;

  return {
    /** V8 compiles a path well only after thousands of requests, which one at a time would take too long. */
    async warmUp({ feature, files, seconds, prefix }) {
      const [small, large] = files.map((file) => ({ ...load(file), prefix }));
      await send(feature, large);
      const until = performance.now() + seconds * 1000;
      async function lane() {
        while (performance.now() < until) await send(feature, small);
      }
      await Promise.all(Array.from({ length: caller.time ? 1 : WARM_UP_LANES }, lane));
    },

    /** One request at a time, with the files in turn. The earlier half of the runs is left out. */
    async measure({ feature, files, seconds, prefix }) {
      const payloads = files.map((file) => ({ ...load(file), prefix }));
      const times = [];
      const start = performance.now();
      try {
        while (performance.now() - start < seconds * 1000 * (times.length < MIN_RUNS ? PATIENCE : 1)) {
          times.push(await send(feature, payloads[times.length % payloads.length]));
        }
      } catch (error) {
        return { error: error.message, ms: performance.now() - start };
      }
      return { ms: median(times.length === MIN_RUNS ? times : times.slice(Math.floor(times.length / 2))) };
    },
  };
}
