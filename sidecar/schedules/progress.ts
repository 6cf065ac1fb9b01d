import { z } from "zod";
import { TASK_STREAM } from "../../broker/layout.js";
import { readMessage } from "../../broker/stream-reader.js";
import type { ValueOf } from "../../protocol/index-entries.js";
import { digest } from "../../protocol/names.js";
import { subjects } from "../../protocol/subjects.js";
import type { Context } from "../context.js";

export type SavedSchedule = ValueOf<"schedule">;

/** How far a schedule has got. It lives with the tasks, so ticks need no registry. */
const progressSchema = z.object({
  v: z.literal(1),
  /** The save that this belongs to. A changed schedule starts afresh. */
  saved_at: z.number(),
  updated_at: z.number(),
  /** Every tick up to this time has been fired or skipped. */
  through: z.number(),
  fired: z.number(),
  skipped: z.number(),
  last: z.object({ tick: z.number(), task: z.string() }).optional(),
  ended: z.boolean().optional(),
});
export type Progress = z.output<typeof progressSchema>;

export const keyOf = (name: string): string => `schedule-${digest(name).slice(0, 16)}`;

/** `seq` is what the next write must expect. */
export async function readProgress({ broker }: Context, name: string): Promise<{ progress?: Progress; seq: number }> {
  const message = await readMessage(broker, TASK_STREAM, { last_by_subj: subjects.run(keyOf(name)) });
  return message ? { progress: progressSchema.parse(message.json()), seq: message.seq } : { seq: 0 };
}
