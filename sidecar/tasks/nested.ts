import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import type { Context } from "../context.js";
import type { Origin, Receipt } from "../requests.js";
import { parentOf, type WorkFactory } from "../work.js";

/** Runs a submission. If a handler made it, it counts against that handler's tree and is cancelled with it. */
export async function submitNested(
  context: Context,
  factory: WorkFactory,
  work: Work,
  origin: Origin,
  submit: () => Promise<Receipt>,
): Promise<Receipt> {
  const parent = parentOf(origin);
  if (!parent) return submit();
  if (parent.abortReason) throw new ReachError(parent.abortReason.code, parent.abortReason.message);
  await factory.admitNested(work);
  const receipt = await submit();
  parent.onAbort(({ code }) => {
    if (code !== "CANCELLED") return;
    cancelChild(context, receipt.id, parent.messageId).catch((error: unknown) =>
      parent.log.warn({ err: error }, "Could not cancel a child task"),
    );
  });
  return receipt;
}

/** A keyed task that someone else submitted first is not this parent's to cancel. */
async function cancelChild({ store }: Context, id: string, parentId: string): Promise<void> {
  const stored = await store.read(id);
  if (stored?.task.work.parent_id !== parentId) return;
  await store.apply(stored, { type: "cancel", reason: `Its parent ${parentId} was cancelled.` });
}
