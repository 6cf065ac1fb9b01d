import { setTimeout as sleep } from "node:timers/promises";

/** Calls `send(n, dueAt)` at a steady rate, however slow the answers are. Resolves when the last has ended. */
export async function openLoop(perSecond, seconds, send) {
  const open = new Set();
  const start = performance.now();
  for (let n = 0; n < perSecond * seconds; n++) {
    const dueAt = start + (n * 1000) / perSecond;
    while (performance.now() < dueAt) await sleep(Math.max(1, dueAt - performance.now()));
    const sending = send(n, dueAt).finally(() => open.delete(sending));
    open.add(sending);
  }
  await Promise.all(open);
}
