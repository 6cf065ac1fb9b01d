import { openSync, writeSync } from "node:fs";

const file = openSync(process.env.CHAOS_JOURNAL, "a");

/** Milliseconds on the machine's monotonic clock, which all processes share and no skew touches. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

/** Written before it returns, so a SIGKILL loses nothing that was noted. */
export const note = (type, fields) => void writeSync(file, `${JSON.stringify({ type, at: now(), ...fields })}\n`);

export function ready() {
  process.on("disconnect", () => process.exit());
  process.send({ ready: true });
}
