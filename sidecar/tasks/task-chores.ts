import { z } from "zod";
import { stringifyWithPayloads } from "../../protocol/payload.js";
import { isFinished } from "../../protocol/task.js";
import { isOverdue } from "../../protocol/task-machine.js";
import { formatTraceparent } from "../../protocol/trace.js";
import type { Chores } from "../chores.js";
import type { Context } from "../context.js";
import { sendWebhook } from "../webhooks.js";
import type { Placement } from "./placement.js";
import { viewOf } from "./view.js";

const reviewSchema = z.object({ id: z.string() });

const callbackSchema = z.object({
  v: z.literal(1),
  kind: z.literal("callback"),
  id: z.string(),
  generation: z.number(),
  tries: z.number().optional(),
});

/** The chores that a task's own changes plan. */
export function handleTaskChores(context: Context, chores: Chores, placement: Placement): void {
  const { store, clock } = context;

  chores.handle("review", reviewSchema, async ({ id }, storedAt) => {
    // Our estimate of the broker's clock may lag behind the timer that has just fired.
    clock.observe(storedAt);
    const stored = await store.read(id);
    if (!stored) return;
    const { task } = stored;
    if (isOverdue(task, clock.now())) await store.apply(stored, { type: "expire" });
    else if (task.state === "pending" && task.due_at !== undefined) {
      // With no delay there is no timer, and the writer's estimate of the clock may have been ahead of ours.
      if (task.due_at <= Math.max(clock.now(), task.updated_at)) await placement.reroute(stored);
    }
  });

  chores.handle("callback", callbackSchema, async (chore) => {
    const stored = await store.read(chore.id);
    const url = stored?.task.terms?.callback;
    if (!stored || !url || stored.task.generation !== chore.generation || !isFinished(stored.task.state)) return;
    const view = await viewOf(context, stored);
    const body = `{"type":"task.${view.state}","timestamp":"${view.updated_at}","data":${stringifyWithPayloads({ ...view, questions: undefined })}}`;
    const { trace_id, span_id, sampled, recorded = sampled } = stored.task.work;
    const traceparent = formatTraceparent(trace_id, span_id, recorded);
    await sendWebhook(context, chores, { id: `${chore.id}-${chore.generation}`, url, body, traceparent }, chore);
  });
}
