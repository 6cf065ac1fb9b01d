import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { StoredTask } from "../../broker/task-store.js";
import { formatDuration } from "../../protocol/duration.js";
import { errorInfoSchema, ReachError } from "../../protocol/errors.js";
import { ANY_ADDRESS, type Member, principalOf, subjects } from "../../protocol/subjects.js";
import { isFinished, type Task } from "../../protocol/task.js";
import type { Context } from "../context.js";
import { askKeeper } from "../keeper/ask.js";
import type { Link } from "../links/link.js";

const reportSchema = z.object({
  v: z.literal(1),
  status: z.enum(["unknown", "running", "completed", "failed"]),
  /** Packed. */
  result: z.string().optional(),
  error: errorInfoSchema.optional(),
});
type Report = z.output<typeof reportSchema>;

const QUERY_TIMEOUT = 5000;
/** After the broker restarts, owners need a moment to reconnect before their absence means anything. */
const RECONNECT_GRACE = 2000;

/** An entry may be acknowledged only once this is true of it. */
export const isVoid = (entry: Task, latest: Task | undefined): boolean =>
  !latest || isFinished(latest.state) || latest.generation > entry.generation;

/** Settles a running task whose entry came again. Its owner is asked first. True once the entry is void. */
export async function recover(context: Context, stored: StoredTask): Promise<boolean> {
  const { store, clock } = context;
  const { owner, hold, work, timeout, started_at = 0 } = stored.task;
  if (!owner || hold === undefined || (await ownerHolds(context, owner, work.message_id))) return false;
  const overdue = timeout !== undefined && clock.now() > started_at + timeout.ms;
  const report = await askAgent(context, owner, work.message_id);
  if (report?.status === "running" && !overdue) return false;

  let change: Parameters<typeof store.apply>[1];
  if (report?.status === "completed") change = { type: "complete", hold };
  else if (report?.error) change = { type: "fail", hold, error: report.error };
  else {
    const hung = overdue && (report?.status === "running" || (await askKeeper(context, owner, {}, 1000)));
    const error = hung
      ? new ReachError("TIMEOUT", `${owner.agent_id} did not finish within ${formatDuration(timeout.ms)}.`)
      : new ReachError(
          "OUTCOME_UNKNOWN",
          `${owner.agent_id} was lost while it had the task, and no one can say how it ended.`,
        );
    change = { type: "fail", hold, error: error.toJSON(), lost: true };
  }
  const settled = await store.apply(stored, change, { body: report?.result });
  if (settled.applied) {
    const { trace_id, message_id } = work;
    context.log.warn(
      { trace_id, message_id, owner: owner.agent_id, state: settled.stored.task.state },
      "Took over a task",
    );
  }
  return isVoid(stored.task, settled.stored.task);
}

async function ownerHolds(context: Context, owner: Member, task: string): Promise<boolean> {
  const { broker, settings } = context;
  const patience = Math.min(Math.max(settings.lease / 4, 250), 1000);
  for (let misses = 0; misses < 2; ) {
    const answer = await askKeeper(context, owner, { task }, patience);
    if (answer) return answer.holds;
    if (context.closed.aborted) return true;
    if (broker.connectedFor > RECONNECT_GRACE) misses++;
    await sleep(100);
  }
  return false;
}

/** The owner's sidecar may have restarted while its agent carried on. */
async function askAgent({ broker, address }: Context, owner: Member, id: string): Promise<Report | undefined> {
  const subject = subjects.query(principalOf(owner.agent_id), address);
  const reply = await broker.nc.request(subject, id, { timeout: QUERY_TIMEOUT }).catch(() => undefined);
  return reply && reportSchema.parse(reply.json());
}

/** Passes such questions on to this sidecar's agent, if it can answer them. */
export function answerQueries({ broker, blobs, self, store }: Context, link: Link): void {
  if (!link.query) return;
  broker.listen(subjects.query(principalOf(self.agent_id), ANY_ADDRESS), async (message) => {
    const id = message.string();
    const task = (await store.read(id))?.task;
    const work = task && {
      capability: task.offer ?? task.work.capability,
      acknowledged: task.state === "ack_received",
    };
    const said = work && (await link.query?.(id, work).catch(() => undefined));
    const report: Report = { v: 1, status: said?.status ?? "unknown" };
    if (said?.status === "completed") report.result = await blobs.pack(said.result, id, blobs.inlineLimit / 2);
    if (said?.status === "failed") report.error = said.error.toJSON();
    broker.answer(message, JSON.stringify(report));
  });
}
