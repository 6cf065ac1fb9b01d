import { ReachError } from "../protocol/errors.js";

export const BINARY_NAME = process.platform === "win32" ? "nats-server.exe" : "nats-server";

/** Older servers accept schedules and message lifetimes, and silently ignore them. */
export const OLDEST_SERVER = "2.14";

export const isRecentEnough = (version: string): boolean => {
  const [major = 0, minor = 0] = version.split(".").map(Number);
  return major > 2 || (major === 2 && minor >= 14);
};

export const tooOld = (what: string, version: string): ReachError =>
  new ReachError("SETUP", `${what} is nats-server ${version}, which is too old. Use ${OLDEST_SERVER} or later.`);
