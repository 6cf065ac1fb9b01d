const QUIET_MS = 1000;
const QUIET_UTILIZATION = 0.1;

/**
 * Gives back the memory that starting took, about 10 MiB. V8 judges a process by its last collection, so it takes one
 * that has just started for busy, and waits minutes. A process that is at work is spared the pause.
 */
export function collectStartGarbage(): void {
  const start = performance.eventLoopUtilization();
  setTimeout(() => {
    if (performance.eventLoopUtilization(start).utilization > QUIET_UTILIZATION) return;
    const { setFlagsFromString } = process.getBuiltinModule("node:v8");
    setFlagsFromString("--expose-gc");
    const collect = process.getBuiltinModule("node:vm").runInNewContext("globalThis.gc");
    setFlagsFromString("--no-expose-gc");
    collect?.({ type: "major", execution: "sync", flavor: "last-resort" });
  }, QUIET_MS).unref();
}
