import Module from "node:module";
import { join } from "node:path";
import { cacheFolder } from "../broker/cache-folder.js";

const QUIET_MS = 1000;
const QUIET_UTILIZATION = 0.1;

/** Node 20 has neither. */
const compileCache = Module as { enableCompileCache?(folder: string): unknown; flushCompileCache?(): void };

/** Keeps compiled code for the next start. Not in Node's default place, where any user of the machine can write. */
export function cacheCompiledCode(): void {
  try {
    compileCache.enableCompileCache?.(join(cacheFolder(), "code"));
  } catch {
    // A user with no home folder, as in some containers, starts without it.
  }
}

/**
 * Gives back the memory that starting took, about 10 MiB. V8 judges a process by its last collection, so it takes one
 * that has just started for busy, and waits minutes. A process that is at work is spared the pause.
 */
export function collectStartGarbage(): void {
  const start = performance.eventLoopUtilization();
  setTimeout(() => {
    if (performance.eventLoopUtilization(start).utilization > QUIET_UTILIZATION) return;
    // Node would write it at exit, when this collection has dropped the code that only a start runs.
    compileCache.flushCompileCache?.();
    const { setFlagsFromString } = process.getBuiltinModule("node:v8");
    setFlagsFromString("--expose-gc");
    const collect = process.getBuiltinModule("node:vm").runInNewContext("globalThis.gc");
    setFlagsFromString("--no-expose-gc");
    collect?.({ type: "major", execution: "sync", flavor: "last-resort" });
  }, QUIET_MS).unref();
}
