// Turns a step into the task that does it, and that task's outcome back into the step's end.

import type { Write } from "../../broker/batch.js";
import { randomId } from "../../broker/random-id.js";
import type { StoredTask } from "../../broker/task-store.js";
import { choreWrite } from "../../broker/writer.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { stringifyJson } from "../../protocol/json.js";
import { DEFAULT_TENANT, type WorkOptions } from "../../protocol/options.js";
import { fitsAny } from "../../protocol/pattern.js";
import { isBlob, Payload } from "../../protocol/payload.js";
import { subjects } from "../../protocol/subjects.js";
import { MAX_CARRIED_RESULT, type Outcome, outcomeOf, type Task } from "../../protocol/task.js";
import { newRunTask, newTask, step } from "../../protocol/task-machine.js";
import type { WorkflowDefinition } from "../../protocol/workflow/definition.js";
import type { Advance, LogEntry, RunHeader, TaskRef } from "../../protocol/workflow/log.js";
import type { Ending, Start } from "../../protocol/workflow/turn.js";
import type { Context } from "../context.js";
import type { Place } from "../tasks/placement.js";
import { hashInput, termsOf } from "../tasks/submissions.js";
import { checkWebhookUrl } from "../webhooks.js";
import type { Run } from "./run-log.js";
import { type RunParts, runCapability } from "./runs.js";
import { logResult } from "./step-results.js";

const MAX_INLINE_DEFINITION = 32 * 1024;

/** What must be committed to start a step. With a `task`, the first write is that task's record. */
export interface Dispatch {
  /** Absent for a new task, which may yet be handed over. */
  writes?: Write[];
  task?: Task;
  body?: string;
  previous?: Task;
  place?: Place;
}

/** Splits a run's options into those about the run as a whole and those that its steps inherit. */
export async function headerFor(
  { blobs, clock }: Context,
  id: string,
  definition: string,
  options: WorkOptions,
  allowance: number,
): Promise<RunHeader> {
  const { timeout, callback: _callback, ...defaults } = termsOf(options) ?? {};
  return {
    definition: await blobs.pack(Payload.fromLine(definition), id, MAX_INLINE_DEFINITION),
    defaults,
    not_before: options.delay ? clock.now() + options.delay : undefined,
    timeout,
    allowance,
  };
}

/** Each step is checked when it is sent. This keeps a caller from making a run in a tenant that is not its own. */
export function checkTenant({ directory }: Context, { source_agent: caller, tenant = DEFAULT_TENANT }: Work): void {
  const { policy } = directory.catalog;
  if (!policy || tenant === DEFAULT_TENANT || directory.isOperator(caller)) return;
  if (policy.allow.some((rule) => fitsAny(rule.callers, caller) && fitsAny(rule.tenants, tenant))) return;
  throw new ReachError(
    "FORBIDDEN",
    `The access policy does not let ${caller} act for the tenant "${tenant}". Ask an operator.`,
  );
}

/** A run cancels its steps by name, so it is not among their ancestors, which would cost each claim a read. */
function workFor({ task: { work: above } }: StoredTask, { ref, role, options, key }: Start, capability: string): Work {
  // What stopped the run must not stop its compensation.
  const inherited = role === "undo" ? undefined : above;
  const { budget } = options;
  return {
    message_id: ref.id,
    trace_id: above.trace_id,
    span_id: randomId(16),
    parent_span_id: above.span_id,
    sampled: above.sampled,
    recorded: above.recorded,
    source_agent: above.source_agent,
    capability,
    priority: options.priority ?? above.priority,
    tenant: options.tenant ?? above.tenant,
    idempotency_key: options.idempotency_key ?? (key === ref.id ? undefined : key),
    parent_id: above.message_id,
    root: above.root ?? above.message_id,
    path: above.path,
    ancestors: inherited?.ancestors,
    budgets: budget ? [...(inherited?.budgets ?? []), { id: ref.id, ...budget }] : inherited?.budgets,
  };
}

const polling = (report: Advance): Write => choreWrite({ chore: { ...report, poll: true } });

/** Throws what the step should fail with, unless that is retryable. `taken`: this commit already makes that task. */
export async function dispatch(
  parts: RunParts,
  run: Run,
  start: Start,
  via: string | undefined,
  taken: boolean,
): Promise<Dispatch> {
  const { context, factory, services } = parts;
  const { store, blobs, clock, directory } = context;
  const { ref, action, input } = start;
  const report: Advance = { v: 1, kind: "advance", run: run.id, via, task: ref };
  if (taken) return { writes: [polling(report)] };
  const inner = typeof action.workflow === "object" ? { name: ref.step, ...action.workflow } : undefined;
  const work = workFor(run.record, start, action.capability ?? runCapability(inner?.name ?? ""));
  const options = { ...run.state.header.defaults, ...start.options };
  const hash = options.idempotency_key === undefined ? undefined : hashInput(input);

  const existing = hash || (inner && run.state.head.round > 1) ? await store.peek(ref.id) : undefined;
  if (existing) {
    if (hash) await services.submissions.repeat(existing, work, hash);
    return rejoin(context, run, existing, report, input);
  }
  if (options.callback) await checkWebhookUrl(context, options.callback);
  if (work.path && start.role !== "undo") await factory.admitNested(work);
  if (inner) return startInner(context, run, inner, work, options, input, report);

  const terms = termsOf(options);
  if (terms?.timeout !== undefined) terms.timeout_layer = "step";
  const draft = { work, terms };
  const place = services.placement.find(draft, input) ?? (await services.placement.search(draft, input));
  if (place.route) directory.checkInput(place.route.capability, input);
  const task = newTask(draft, options.delay ? { delay: options.delay } : place, clock.now());
  task.input_hash = hash;
  task.on_end = report;
  const body = await blobs.pack(input, ref.id);
  return { task, body, place };
}

/** The step's task exists: it has the same idempotency key, or is this step's workflow from an earlier round. */
async function rejoin(
  context: Context,
  run: Run,
  existing: StoredTask,
  report: Advance,
  input: Payload,
): Promise<Dispatch> {
  const { store, blobs, clock } = context;
  const previous = existing.task;
  const task = run.state.head.round > 1 ? step(previous, { type: "retry" }, clock.now()) : undefined;
  const poll = task?.kind === "run" ? [] : [polling(report)];
  if (!task) return { writes: poll };
  const body = await blobs.pack(input, previous.work.message_id);
  return { writes: [...store.writesFor(existing, task, { body }), ...poll], task, body, previous };
}

async function startInner(
  context: Context,
  { state }: Run,
  definition: WorkflowDefinition,
  work: Work,
  options: WorkOptions,
  input: Payload,
  report: Advance,
): Promise<Dispatch> {
  const { store, blobs, clock } = context;
  checkTenant(context, work);
  const id = work.message_id;
  const siblings = Math.max(1, state.stepNamed(report.task?.step ?? "").count);
  const allowance = Math.floor(state.header.allowance / siblings);
  const header = { ...(await headerFor(context, id, stringifyJson(definition), options, allowance)), report };
  const task = { ...newRunTask({ work, terms: termsOf(options) }, clock.now()), step: report.task?.step };
  const body = await blobs.pack(input, id);
  const entry: LogEntry = { v: 1, at: clock.now(), header, events: [] };
  const first: Advance = { v: 1, kind: "advance", run: id, via: report.via };
  const writes = [
    ...store.writesFor(undefined, task, { body }),
    { subject: subjects.run(id), body: JSON.stringify(entry), expect: 0 },
    choreWrite({
      chore: first,
      timer: header.not_before ? { name: `run-${id}`, at: header.not_before + 1 } : undefined,
    }),
  ];
  return { writes, task, body };
}

export function endingOf({ state, error, result = "null", agent, usage }: Outcome): Ending {
  if (state === "completed") return { result, agent, usage };
  return { error: error ?? new ReachError("INTERNAL", `Its task is ${state}.`).toJSON(), agent, usage };
}

/** For an outcome that no chore carried. A large result is stored where it lives as long as the run. */
export async function endingFrom(
  { blobs }: Context,
  run: Run,
  ref: TaskRef,
  { task, body = "null" }: StoredTask,
): Promise<Ending> {
  const isOwn = task.work.parent_id === run.id;
  const outcome = { ...outcomeOf(task, undefined), usage: isOwn ? task.usage : undefined };
  if (task.state !== "completed") return endingOf(outcome);
  if (isOwn && (!ref.shared || isBlob(body)))
    return endingOf({ ...outcome, result: logResult(run.results, ref.id, body) });
  const result = await blobs.pack(await blobs.unpack(body), run.id, MAX_CARRIED_RESULT);
  return endingOf({ ...outcome, result });
}
