import { type Phrase, t } from "../text/translate.js";

export type Tone = "good" | "warn" | "bad" | "busy" | "quiet";

const STATES = new Map<string, [Phrase, Tone]>(
  Object.entries({
    pending: ["Pending", "quiet"],
    routing: ["Queued", "quiet"],
    delivered: ["Delivered", "busy"],
    ack_received: ["Running", "busy"],
    running: ["Running", "busy"],
    input_required: ["Needs input", "warn"],
    completed: ["Completed", "good"],
    failed: ["Failed", "bad"],
    cancelled: ["Cancelled", "quiet"],
    expired: ["Expired", "bad"],
    refused: ["Refused", "warn"],
    unknown: ["Unknown", "warn"],
    paused: ["Paused", "warn"],
    awaiting_approval: ["Needs approval", "warn"],
    skipped: ["Skipped", "quiet"],
    stopping: ["Stopping", "warn"],
    compensating: ["Compensating", "warn"],
    compensated: ["Compensated", "quiet"],
    compensation_failed: ["Compensation failed", "bad"],
    ended: ["Ended", "quiet"],
    healthy: ["Healthy", "good"],
    active: ["Active", "good"],
    degraded: ["Degraded", "warn"],
    ejected: ["Ejected", "bad"],
    down: ["Down", "bad"],
    draining: ["Draining", "warn"],
    drained: ["Drained", "warn"],
    offline: ["Offline", "quiet"],
  }),
);

export const toneOf = (state: string): Tone => STATES.get(state)?.[1] ?? "quiet";

export function nameOf(state: string): string {
  const known = STATES.get(state);
  return known ? t(known[0]) : state;
}

/** The state of a task, a step, an attempt or an agent. Its tooltip is the name that the API uses. */
export function Badge({ state }: { state: string }) {
  return (
    <span className={`badge ${toneOf(state)}`} title={state}>
      {nameOf(state)}
    </span>
  );
}
