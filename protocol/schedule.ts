import { Cron } from "croner";
import { z } from "zod";
import { durationSchema } from "./duration.js";
import { messageOf } from "./errors.js";
import { tagSchema } from "./names.js";
import { workOptionsSchema } from "./options.js";
import { workflowNameSchema } from "./workflow/definition.js";

const SHORTEST_INTERVAL = 1000;

const timezoneSchema = z.string().refine((timeZone) => {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}, "is not a time zone. Use a name such as Asia/Shanghai or UTC");

const cronSchema = z
  .string()
  .trim()
  .superRefine((pattern, context) => {
    const example = 'Write minute, hour, day, month and weekday, such as "0 9 * * 1-5"';
    if (pattern.split(/\s+/).length !== 5) return context.addIssue(`needs five fields. ${example}`);
    try {
      if (!new Cron(pattern, { timezone: "UTC" }).nextRun("2000-01-01T00:00:00Z"))
        context.addIssue("names a date that never comes");
    } catch (error) {
      context.addIssue(`${messageOf(error).replace(/^CronPattern: /, "")}. ${example}`);
    }
  });

/** A schedule as people write it. */
export const scheduleSchema = z
  .strictObject({
    name: workflowNameSchema,
    cron: cronSchema.optional(),
    timezone: timezoneSchema.optional(),
    every: durationSchema.refine((ms) => ms >= SHORTEST_INTERVAL, "must be at least 1s").optional(),
    capability: tagSchema.optional(),
    /** A saved workflow. Without a version, each tick takes the latest. */
    workflow: z.string().trim().min(1).max(128).optional(),
    input: z.unknown().optional(),
    missed: z.enum(["latest", "skip"]).default("latest"),
    overlap: z.enum(["skip", "allow"]).default("skip"),
    until: z.literal("completed").optional(),
    max_ticks: z.number().int().min(1).optional(),
    paused: z.boolean().default(false),
    ...workOptionsSchema.omit({ idempotency_key: true, delay: true }).shape,
  })
  .superRefine(({ cron, every, timezone, capability, workflow, until, overlap }, context) => {
    const problem = (field: string, message: string) => context.addIssue({ code: "custom", path: [field], message });
    if ((cron === undefined) === (every === undefined)) problem("cron", "give either cron or every");
    if ((capability === undefined) === (workflow === undefined))
      problem("capability", "give either capability or workflow");
    if (until && overlap === "allow")
      problem(
        "overlap",
        "cannot be allow with until, since more than one tick could then complete. Remove one of the two",
      );
    if (every !== undefined && timezone) problem("timezone", "applies only to cron. An interval ignores clock changes");
  });
export type Schedule = z.output<typeof scheduleSchema>;

/** When a schedule's ticks fall. An interval counts from `since`, the time when the schedule was saved. */
export class Timetable {
  readonly #cron: Cron | undefined;
  readonly #every: number;
  readonly #since: number;

  constructor({ cron, timezone = "UTC", every = 0 }: Pick<Schedule, "cron" | "timezone" | "every">, since: number) {
    this.#cron = cron === undefined ? undefined : new Cron(cron, { timezone });
    this.#every = every;
    this.#since = since;
  }

  /** The first tick after `time`. */
  next(time: number): number {
    if (this.#cron) return this.#cron.nextRun(new Date(time))?.getTime() ?? Infinity;
    return this.#since + (Math.floor(Math.max(0, time - this.#since) / this.#every) + 1) * this.#every;
  }

  /** The last tick that is after `after` and not after `now`. It looks back in growing steps, not at every missed tick. */
  latest(after: number, now: number): number | undefined {
    for (let span = SHORTEST_INTERVAL; ; span *= 8) {
      const from = Math.max(after, now - span);
      let found: number | undefined;
      for (let tick = this.next(from); tick <= now; tick = this.next(tick)) found = tick;
      if (found !== undefined || from === after) return found;
    }
  }
}
