import { ReachError } from "./errors.js";
import { HIGHEST_PRIORITY } from "./options.js";

/** The part of a queue that a priority may fill: from 55% for the lowest, so that urgent work still finds room. */
export const shareOfQueue = (limit: number, priority: number): number =>
  Math.ceil(limit * (1 - (HIGHEST_PRIORITY - priority) / 20));

export function queueFull(queue: string, waiting: number, priority: number, retryAfterMs: number): ReachError {
  const detail = `${queue} has ${waiting} waiting, its limit for priority ${priority}. Try again later, raise the priority, or add capacity.`;
  return new ReachError("BUSY", detail, { notStarted: true, retryAfterMs });
}
