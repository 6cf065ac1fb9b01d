import { readFileSync } from "node:fs";
import { median } from "../lib/statistics.js";
import { CALLERS } from "../wide/callers.js";
import { check, readExactly, withBigInts } from "../wide/payloads.js";

const MIN_RUNS = 3;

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

  return {
    /** One request at a time, with the files in turn. The earlier half of the runs beyond the least is the warm-up. */
    async measure({ feature, files, seconds }) {
      const payloads = files.map(load);
      const times = [];
      const start = performance.now();
      try {
        while (times.length < MIN_RUNS || performance.now() - start < seconds * 1000) {
          times.push(await (caller.time ?? time)(feature, payloads[times.length % payloads.length]));
        }
      } catch (error) {
        return { error: error.message, ms: performance.now() - start };
      }
      return { ms: median(times.slice(Math.floor((times.length - MIN_RUNS) / 2))) };
    },
  };
}
