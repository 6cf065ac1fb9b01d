import { linkSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";

const heldHere = new Set<string>();

function liveHolder(path: string): number | undefined {
  if (heldHere.has(path)) return process.pid;
  try {
    const pid = Number(readFileSync(path, "utf8"));
    // After a reboot, and in a new container, the same number is another process.
    if (!pid || pid === process.pid || statSync(path).mtimeMs < Date.now() - uptime() * 1000) return undefined;
    process.kill(pid, 0);
    return pid;
  } catch {
    return undefined;
  }
}

/** Takes a lock file and returns its release, or returns the id of the live process that holds it. */
export function tryLock(path: string): (() => void) | number {
  const mine = `${path}.${process.pid}`;
  writeFileSync(mine, String(process.pid), { mode: 0o600 });
  try {
    while (true) {
      try {
        linkSync(mine, path);
        heldHere.add(path);
        return () => void (heldHere.delete(path) && rmSync(path, { force: true }));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
      }
      const seen = statSync(path, { throwIfNoEntry: false });
      const holder = liveHolder(path);
      if (holder) return holder;
      if (seen && seen.ctimeMs === statSync(path, { throwIfNoEntry: false })?.ctimeMs) rmSync(path, { force: true });
    }
  } finally {
    rmSync(mine);
  }
}
