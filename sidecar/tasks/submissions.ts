import type { StoredTask } from "../../broker/task-store.js";
import { maybeStored } from "../../broker/writer.js";
import { AGENT_DEFAULTS, type Card } from "../../protocol/card.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { canonicalJson } from "../../protocol/json.js";
import { digest } from "../../protocol/names.js";
import { DEFAULT_TENANT, type WorkOptions } from "../../protocol/options.js";
import { Payload } from "../../protocol/payload.js";
import type { Task, TaskTerms } from "../../protocol/task.js";
import { newTask } from "../../protocol/task-machine.js";
import type { Context } from "../context.js";
import type { Receipt } from "../requests.js";
import { checkWebhookUrl } from "../webhooks.js";
import type { Backlog } from "./backlog.js";
import { Handover } from "./handover.js";
import { type Placement, requestFor } from "./placement.js";
import type { Watch } from "./watch.js";

export function termsOf(options: WorkOptions): TaskTerms | undefined {
  const { priority, delay, idempotency_key, tenant, budget, ...terms } = options;
  return Object.values(terms).some((value) => value !== undefined) ? terms : undefined;
}

/** One key is one task for each tenant and capability, because every sidecar derives the same id from it. */
export const idForKey = (tenant: string | undefined, capability: string, key: string): string =>
  digest("key", tenant ?? DEFAULT_TENANT, capability, key);

export const hashInput = (input: Payload): string => digest(canonicalJson(input.json));

/** An agent that was offered a task can store and run it, whatever becomes of its submitter's own writes. */
function mayHaveStarted(error: unknown): never {
  throw maybeStored(ReachError.from(error));
}

/** Accepts new tasks. */
export class Submissions {
  readonly #context: Context;
  readonly #placement: Placement;
  readonly #backlog: Backlog;
  readonly #watch: Watch;
  readonly #handover: Handover;
  /** The latest submission in progress under each derived id. */
  readonly #inProgress = new Map<string, Promise<Receipt>>();

  constructor(context: Context, placement: Placement, backlog: Backlog, watch: Watch) {
    this.#context = context;
    this.#placement = placement;
    this.#backlog = backlog;
    this.#watch = watch;
    this.#handover = new Handover(context, watch, backlog);
  }

  /** `derivedId` makes a repeat of the same submission harmless. An idempotency key takes precedence over it. */
  submit(work: Work, input: Payload, options: WorkOptions, derivedId?: string): Promise<Receipt> {
    const { catalog } = this.#context.directory;
    const key = work.idempotency_key;
    const id = key === undefined ? derivedId : idForKey(work.tenant, catalog.canonical(work.capability), key);
    const accept = () => this.#accept(work, input, options, id);
    if (id === undefined) return accept();
    // Waiting out an outage once for each repeat in the line would take without end.
    const afterFailure = (error: unknown) =>
      error instanceof ReachError && error.code === "BROKER_UNAVAILABLE" ? Promise.reject(error) : accept();
    // Notices name a task only by its id, so of two at once, one could take the other's outcome for its own.
    const receipt = (this.#inProgress.get(id)?.then(accept, afterFailure) ?? accept()).finally(() => {
      if (this.#inProgress.get(id) === receipt) this.#inProgress.delete(id);
    });
    this.#inProgress.set(id, receipt);
    return receipt;
  }

  async #accept(work: Work, input: Payload, options: WorkOptions, id: string | undefined): Promise<Receipt> {
    const { store, directory, clock, ledger, address } = this.#context;
    const key = work.idempotency_key;
    const hash = key === undefined ? undefined : hashInput(input);
    if (id) {
      work.message_id = id;
      const existing = await store.peek(id);
      if (existing) return this.repeat(existing, work, hash);
    }
    if (this.#backlog.storageIsShort) await this.#backlog.checkStorage();
    if (options.callback) await checkWebhookUrl(this.#context, options.callback);
    if (work.budgets) await ledger.checkBudgets(work);
    const draft = { work, terms: termsOf(options) };
    const place = this.#placement.find(draft, input) ?? (await this.#placement.search(draft, input));
    if (place.route) directory.checkInput(place.route.capability, input);
    const task = newTask(draft, options.delay ? { delay: options.delay } : place, clock.now());
    task.input_hash = hash;
    task.notify = address;

    const limit = place.route?.card.backlog_limit ?? AGENT_DEFAULTS.backlog_limit;
    const found = await this.#backlog.admit(place.pool, limit, work.priority, () =>
      this.#store(task, input, place.route?.card, id === undefined),
    );
    if (found === "created" || found === "finished") {
      return receiptFor(found === "created" ? task : { ...task, state: "completed" }, false);
    }
    // The span id is random, so it tells our own task, stored by its agent, from another submission's.
    if (found.task.work.span_id !== work.span_id) {
      this.#watch.forget(work.message_id);
      return this.repeat(found, work, hash);
    }
    await store.secure(found).catch(mayHaveStarted);
    return receiptFor(found.task, false);
  }

  /** Stores a new task, or finds the record that is there under its id. */
  async #store(
    task: Task,
    input: Payload,
    card: Card | undefined,
    fresh: boolean,
  ): Promise<"created" | "finished" | StoredTask> {
    const { store, blobs, observer } = this.#context;
    const id = task.work.message_id;
    const packing = blobs.pack(input, id);
    const packed = typeof packing === "string" ? packing : await packing;
    this.#watch.expect(task);
    const handsOver = card !== undefined && this.#handover.suits(task);
    let found = handsOver ? await this.#handover.offer(card, task, packed) : undefined;
    if (found) observer.spans.end(task.work);
    while (!found) {
      const creating = store.create(task, packed, fresh && !handsOver);
      if (await (handsOver ? creating.catch(mayHaveStarted) : creating)) return "created";
      found = await store.read(id);
    }
    return found;
  }

  /** Keeps a submission that cannot run as a failed task, for a sender that is no longer there to be told. */
  async reject(work: Work, input: Payload, error: ReachError): Promise<void> {
    const { store, blobs, clock } = this.#context;
    const task: Task = { ...newTask({ work }, { delay: 0 }, clock.now()), state: "failed", error: error.toJSON() };
    await store.create(task, await blobs.pack(input, work.message_id), false);
  }

  /** Answers a submission whose task exists, and opens that task to the new caller. */
  async repeat(existing: StoredTask, work: Work, inputHash: string | undefined): Promise<Receipt> {
    const { store, directory, router } = this.#context;
    const { task } = existing;
    const caller = work.source_agent;
    if (!directory.permits(caller, task.offer ?? task.work.capability, work.tenant ?? DEFAULT_TENANT)) {
      throw router.refusal(requestFor({ work }, Payload.NULL));
    }
    if (task.input_hash !== inputHash) {
      const detail = `The idempotency key "${work.idempotency_key}" was already used with another payload. Send the same payload, or use a new key.`;
      throw new ReachError("IDEMPOTENCY_CONFLICT", detail);
    }
    // Its first submitter may have died before it was accepted.
    await store.secure(existing).catch(mayHaveStarted);
    if (!directory.isOperator(caller)) await store.apply(existing, { type: "share", caller });
    return receiptFor(task, true);
  }
}

export const receiptFor = ({ work, state }: Task, duplicate: boolean): Receipt => ({
  id: work.message_id,
  state,
  trace_id: work.trace_id,
  duplicate,
});
