import type { Write } from "../../broker/batch.js";
import { choreWrite } from "../../broker/writer.js";
import { ReachError } from "../../protocol/errors.js";
import { digest } from "../../protocol/names.js";
import { Payload } from "../../protocol/payload.js";
import { type Schedule, scheduleSchema, Timetable } from "../../protocol/schedule.js";
import { subjects } from "../../protocol/subjects.js";
import { isFinished } from "../../protocol/task.js";
import type { Sidecar } from "../sidecar.js";
import { keyOf, type Progress, readProgress, type SavedSchedule } from "./progress.js";

/** A tick that is fired later than this counts as missed. */
const LATE = 60_000;

/**
 * Fires a schedule's tick if one is due, and sets its timer. It is safe to run at any time and in many places at once:
 * a tick's task has an id derived from the tick, and progress moves by compare-and-set. Returns when to look again.
 */
export async function advanceSchedule(sidecar: Sidecar, name: string): Promise<number> {
  const { context, directory, clock, settings } = sidecar;
  const [{ progress: stored, seq }] = await Promise.all([readProgress(context, name), directory.sync()]);
  const saved = directory.catalog.get("schedule", name);
  if (!saved) return Infinity;
  // A newer save has reached the task stream before the index that we read.
  if (stored && stored.saved_at > saved.saved_at && clock.now() - stored.updated_at < 1000) return clock.now();
  const schedule = scheduleSchema.parse(saved.definition);
  if (schedule.paused) return Infinity;

  const now = clock.now();
  const timetable = new Timetable(schedule, saved.saved_at);
  const current = stored?.saved_at === saved.saved_at ? stored : undefined;
  // With no progress, as after a restore, what happened before is unknown, so older ticks are not made up for.
  const through = Math.max(saved.saved_at, now - LATE);
  const fresh = { v: 1, saved_at: saved.saved_at, through, fired: 0, skipped: 0, last: stored?.last } as const;
  const progress: Progress = { ...(current ?? fresh), updated_at: now };

  const tick = progress.ended ? undefined : timetable.latest(progress.through, now);
  const last = progress.last && !progress.ended ? (await context.store.read(progress.last.task))?.task : undefined;
  if (schedule.until && progress.fired > 0 && last?.state === "completed") progress.ended = true;
  if (tick !== undefined && !progress.ended) {
    progress.through = tick;
    const overlaps = schedule.overlap === "skip" && last !== undefined && !isFinished(last.state);
    if (overlaps || (schedule.missed === "skip" && now - tick > LATE)) progress.skipped++;
    else {
      progress.last = { tick, task: await fire(sidecar, saved, schedule, tick) };
      progress.ended = ++progress.fired >= (schedule.max_ticks ?? Infinity) || undefined;
    }
  }

  // Progress is written again before the cleaning would reach it.
  const refreshAt = now + settings.retention / 4;
  const next = progress.ended ? Infinity : timetable.next(Math.max(progress.through, now));
  const unchanged = current && tick === undefined && current.ended === progress.ended;
  if (unchanged && now - current.updated_at < settings.retention / 4)
    return Math.min(next, current.updated_at + settings.retention / 4);
  const key = keyOf(name);
  const writes: Write[] = [{ subject: subjects.run(key), body: JSON.stringify(progress), expect: seq }];
  if (next < Infinity)
    writes.push(choreWrite({ chore: { v: 1, kind: "tick", name }, timer: { name: key, at: next + 1 } }));
  await context.store.writer.commit(writes);
  return Math.min(next, refreshAt);
}

/** A tick that cannot start is kept as a failed task, so that it does not pass unseen. */
async function fire(sidecar: Sidecar, saved: SavedSchedule, schedule: Schedule, tick: number): Promise<string> {
  const {
    name,
    cron,
    timezone,
    every,
    capability,
    workflow,
    input,
    missed,
    overlap,
    until,
    max_ticks,
    paused,
    ...options
  } = schedule;
  const id = digest("tick", name, saved.saved_at, tick);
  const payload = Payload.fromValue(input ?? {});
  const origin = { caller: saved.saved_by };
  try {
    if (workflow) await sidecar.runs.start(workflow, payload, options, origin, id);
    else await sidecar.tasks.submit(capability ?? "", payload, options, origin, id);
  } catch (error) {
    if (!(error instanceof ReachError) || error.retryable) throw error;
    await sidecar.tasks.reject(id, capability ?? `workflow:${workflow}`, payload, error, origin);
  }
  return id;
}
