import { homedir } from "node:os";
import { join } from "node:path";

/** For what can be fetched or made again. */
export const cacheFolder = (): string => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "agent-reach");
