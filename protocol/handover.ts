// The limits that both sides of a hand-over rely on.

import { ReachError } from "./errors.js";

/** How long an agent may keep a handed task waiting for a slot. */
export const HANDOVER_WAIT = 200;
/** A handed task that has no outcome after this long is given a queue entry. */
export const HANDOVER_PATIENCE = 350;
/** Behind more work than this, a handed task would only wait to be declined. */
export const MAX_HANDED = 512;

export const handedBack = (): ReachError =>
  new ReachError("BUSY", "The agent could not start the task in time, so it goes to the queue.", { notStarted: true });
