import { noSuchSchedule } from "../../protocol/admin/schedules.js";
import { parseInput } from "../../protocol/errors.js";
import { scheduleSchema, Timetable } from "../../protocol/schedule.js";
import type { TaskState } from "../../protocol/task.js";
import { findSaved } from "../../protocol/workflow/saved.js";
import type { Sidecar } from "../sidecar.js";
import { checkWebhookUrl } from "../webhooks.js";
import { readProgress, type SavedSchedule } from "./progress.js";
import { advanceSchedule } from "./ticks.js";

/** A schedule as users see it. Times are ISO 8601. */
export interface ScheduleView {
  name: string;
  state: "active" | "paused" | "ended";
  /** As it was written. */
  definition: Record<string, unknown>;
  next_at?: string;
  fired: number;
  skipped: number;
  last?: { at: string; task: string; state?: TaskState };
}

function find({ directory }: Sidecar, name: string): SavedSchedule {
  const saved = directory.catalog.get("schedule", name);
  if (!saved) throw noSuchSchedule(name);
  return saved;
}

export async function saveSchedule(sidecar: Sidecar, definition: Record<string, unknown>): Promise<ScheduleView> {
  const { directory, clock, context } = sidecar;
  const { name, workflow, callback, paused } = parseInput(scheduleSchema, definition, "The schedule");
  if (workflow && !paused) findSaved(directory.catalog, workflow);
  if (callback && !paused) await checkWebhookUrl(context, callback);
  await directory.admin("schedule-save", { v: 1, name, saved_at: clock.now(), saved_by: sidecar.id, definition });
  await advanceSchedule(sidecar, name);
  return showSchedule(sidecar, name);
}

export function pauseSchedule(sidecar: Sidecar, name: string, paused: boolean): Promise<ScheduleView> {
  const { paused: _, ...definition } = find(sidecar, name).definition;
  return saveSchedule(sidecar, paused ? { ...definition, paused } : definition);
}

export async function showSchedule(sidecar: Sidecar, name: string): Promise<ScheduleView> {
  const { definition, saved_at } = find(sidecar, name);
  const schedule = scheduleSchema.parse(definition);
  const { progress } = await readProgress(sidecar.context, name);
  const { fired = 0, skipped = 0, ended = false } = (progress?.saved_at === saved_at ? progress : undefined) ?? {};
  const last = progress?.last;
  const lastState = last && (await sidecar.context.store.read(last.task))?.task.state;
  const done = ended || (schedule.until !== undefined && fired > 0 && lastState === "completed");
  const state = schedule.paused ? "paused" : done ? "ended" : "active";
  const next = state === "active" ? new Timetable(schedule, saved_at).next(sidecar.clock.now()) : Infinity;
  return {
    name,
    state,
    definition,
    next_at: next < Infinity ? new Date(next).toISOString() : undefined,
    fired,
    skipped,
    last: last && { at: new Date(last.tick).toISOString(), task: last.task, state: lastState },
  };
}

export function listSchedules(sidecar: Sidecar): Promise<ScheduleView[]> {
  const names = [...sidecar.directory.catalog.all("schedule").keys()].sort();
  return Promise.all(names.map((name) => showSchedule(sidecar, name)));
}
