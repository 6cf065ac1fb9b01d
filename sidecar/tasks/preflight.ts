import type { StoredTask } from "../../broker/task-store.js";
import type { Capability } from "../../protocol/card.js";
import { ReachError } from "../../protocol/errors.js";
import { isBlob, Payload } from "../../protocol/payload.js";
import { isOverdue, type TaskChange } from "../../protocol/task-machine.js";
import type { Context } from "../context.js";
import { cancelledAncestor } from "./ancestors.js";
import { loadInput } from "./placement.js";

/** `veto` is the change to make in place of a claim. A handler that `resumes` has its input already. */
type Verdict = { input?: Payload; veto?: TaskChange };

/** The checks before a claim. Most tasks need no read for them, and so get no promise. */
export function preflight(
  context: Context,
  stored: StoredTask,
  offer: Capability,
  resumes: boolean,
): Verdict | Promise<Verdict> {
  const { task, body } = stored;
  if (isOverdue(task, context.clock.now())) return { veto: { type: "expire" } };
  const needsReads = body === undefined || isBlob(body) || task.work.ancestors || task.work.budgets || resumes;
  return needsReads
    ? withReads(context, stored, offer, resumes)
    : check(context, stored, offer, Payload.fromLine(body));
}

async function withReads(context: Context, stored: StoredTask, offer: Capability, resumes: boolean): Promise<Verdict> {
  const { work } = stored.task;
  const veto = await cancelledAncestor(context, work);
  if (veto || resumes) return { veto };
  try {
    await context.ledger.checkBudgets(work);
    return check(context, stored, offer, (await loadInput(context, stored, stored.body)).input);
  } catch (error) {
    if (!(error instanceof ReachError) || error.retryable) throw error;
    return refusal(stored, error);
  }
}

function check({ directory }: Context, stored: StoredTask, offer: Capability, input: Payload): Verdict {
  try {
    directory.checkInput(offer, input);
    return { input };
  } catch (error) {
    return refusal(stored, ReachError.from(error, "INVALID_INPUT"));
  }
}

const refusal = ({ task }: StoredTask, error: ReachError): Verdict => ({
  veto: { type: "refuse", generation: task.generation, error: error.toJSON() },
});
