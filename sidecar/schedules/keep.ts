import { z } from "zod";
import { ReachError } from "../../protocol/errors.js";
import type { Chores } from "../chores.js";
import type { Sidecar } from "../sidecar.js";
import type { Sweep } from "../tasks/sweep.js";

/** The sweep steps in only when a timer is clearly overdue. */
const TIMER_GRACE = 5000;

/** Lets this sidecar fire ticks. The code that does so is loaded only in a mesh that has a schedule. */
export function keepSchedules(sidecar: Sidecar, chores: Chores, sweep: Sweep): void {
  const { clock, directory, log } = sidecar;
  const advance = async (name: string) => (await import("./ticks.js")).advanceSchedule(sidecar, name);

  chores.handle("tick", z.object({ name: z.string() }), async ({ name }, storedAt) => {
    clock.observe(storedAt);
    await advance(name);
  });

  // A timer can be missing after a restore, and stays unfired if it fell due while the store was full.
  const looks = new WeakMap<object, number>();
  sweep.duties.push(async () => {
    const due = [...directory.catalog.all("schedule").values()].filter(
      (saved) => (looks.get(saved) ?? 0) < clock.now(),
    );
    for (const saved of due) looks.set(saved, clock.now() + TIMER_GRACE);
    for (const saved of due) {
      try {
        looks.set(saved, (await advance(saved.name)) + TIMER_GRACE);
      } catch (error) {
        if (ReachError.from(error).code === "BROKER_UNAVAILABLE") throw error;
        // It would come first every time, and keep the others from their timers.
        log.warn({ err: error, schedule: saved.name }, "A schedule could not be advanced, and will be tried again");
      }
    }
  });
}
