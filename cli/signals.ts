import { printError } from "./print-error.js";

/** `npm start` passes Ctrl-C on although the terminal has already sent it, so one press can arrive twice. */
const SAME_PRESS_MS = 500;

/**
 * Runs `close` and exits when asked to stop, or when the supervisor that started this process has gone.
 * A second Ctrl-C exits at once.
 */
export function stopOnSignal(close: () => unknown, { stopWithStdin = false } = {}): void {
  let askedAt: number | undefined;
  const stop = async (signal?: string) => {
    if (askedAt !== undefined) {
      if (signal === "SIGINT" && performance.now() - askedAt > SAME_PRESS_MS) process.exit(130);
      return;
    }
    askedAt = performance.now();
    try {
      await close();
      process.exit(0);
    } catch (error) {
      printError(error);
      process.exit(1);
    }
  };
  for (const event of ["SIGINT", "SIGTERM", "SIGHUP", "disconnect"]) process.on(event, stop);
  if (stopWithStdin) process.stdin.once("end", stop).resume();
  if (process.send && !process.connected) void stop();
}
