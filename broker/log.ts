import { destination, type Logger, pino } from "pino";

export type { Logger };

/** JSON lines on stderr, so that stdout stays the program's own. REACH_LOG_LEVEL overrides `level`. */
export function createLog(bindings: Record<string, string>, level = "info"): Logger {
  const options = { level: process.env.REACH_LOG_LEVEL || level, base: bindings };
  return pino(options, destination({ fd: 2, sync: true }));
}
