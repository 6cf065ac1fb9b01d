import type { StoredTask } from "../../broker/task-store.js";
import type { Work } from "../../protocol/envelope.js";
import { ReachError } from "../../protocol/errors.js";
import { canonicalJson } from "../../protocol/json.js";
import { digest } from "../../protocol/names.js";
import { DEFAULT_TENANT } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import { nearestTags, quoted } from "../../protocol/similar-tags.js";
import { newRunTask } from "../../protocol/task-machine.js";
import { actionsIn } from "../../protocol/workflow/saved.js";
import type { Origin, Receipt } from "../requests.js";
import { submitNested } from "../tasks/nested.js";
import { hashInput, idForKey, receiptFor, termsOf } from "../tasks/submissions.js";
import { partiesTo } from "../tasks/view.js";
import { checkWebhookUrl } from "../webhooks.js";
import type { Committer } from "./committer.js";
import type { Definitions, Resolved } from "./definitions.js";
import type { Driver } from "./driver.js";
import { newRun, type RunLog } from "./run-log.js";
import { type RunOptions, type RunParts, runCapability } from "./runs.js";
import { checkTenant, headerFor } from "./steps.js";

const MAX_TRIES = 5;

interface Machinery {
  definitions: Definitions;
  log: RunLog;
  committer: Committer;
  driver: Driver;
}

/** Accepts new runs. A run's record, its log and its first steps are one commit. */
export class Starter {
  readonly #parts: RunParts;
  readonly #machinery: Machinery;

  constructor(parts: RunParts, machinery: Machinery) {
    this.#parts = parts;
    this.#machinery = machinery;
  }

  async start(
    given: unknown,
    input: Payload,
    options: RunOptions,
    origin: Origin,
    derivedId?: string,
  ): Promise<Receipt> {
    const { context, factory } = this.#parts;
    const resolved = await this.#machinery.definitions.resolve(given);
    const { name, steps } = resolved.workflow;
    const unknown = options.break_before?.find((step) => !steps.has(step))?.slice(0, 64);
    if (unknown !== undefined) {
      const nearest = quoted(nearestTags(unknown, steps.keys()));
      throw new ReachError("INVALID_INPUT", `break_before: There is no step "${unknown}". The nearest are ${nearest}.`);
    }
    const work = factory.create(runCapability(name), options, origin);
    checkTenant(context, work);
    const key = work.idempotency_key;
    const id = key === undefined ? derivedId : idForKey(work.tenant, work.capability, key);
    if (id) work.message_id = id;
    // A repeat of a saved name is the same request, whichever version the name has come to mean.
    const hash =
      key === undefined ? undefined : digest(hashInput(input), resolved.version ? name : canonicalJson(resolved.text));

    return submitNested(context, factory, work, origin, async () => {
      for (let tries = 0; tries < MAX_TRIES; tries++) {
        const existing = id === undefined ? undefined : await context.store.peek(id);
        if (existing) return this.#repeat(existing, work, hash, resolved);
        const receipt = await this.#create(work, resolved, input, options, hash);
        if (receipt) return receipt;
      }
      const detail = `What is left of an earlier run with the id ${work.message_id} is in the way. Try again later, or use a new key.`;
      throw new ReachError("CONFLICT", detail, { retryable: true });
    });
  }

  async #create(work: Work, resolved: Resolved, input: Payload, given: RunOptions, hash: string | undefined) {
    const { context, services } = this.#parts;
    const { committer, driver } = this.#machinery;
    const { blobs, clock, ledger, settings, address } = context;
    const { break_before, ...options } = given;
    const { workflow, text, version } = resolved;
    const id = work.message_id;
    await services.backlog.checkStorage();
    for (const url of [options.callback, workflow.definition.alert]) if (url) await checkWebhookUrl(context, url);
    if (work.budgets) await ledger.checkBudgets(work);

    const header = {
      ...(await headerFor(context, id, text, options, settings.max_descendants)),
      version,
      break_before,
    };
    const task = { ...newRunTask({ work, terms: termsOf(options) }, clock.now()), input_hash: hash, notify: address };
    // The first steps name the run's span as their parent, and are made before its record is.
    context.observer.spans.sending(work, "submit");
    const run = newRun({ task, seq: 0, body: await blobs.pack(input, id) }, workflow, header, input);
    const { state, results } = run;
    let draft = committer.begin(run);
    if (state.isDelayed(draft.now)) task.state = "pending";
    await committer.decide(run, draft);
    // One commit cannot write the record twice, so a first turn that ends or pauses the run is left to a chore.
    if (state.head.phase !== "running" || draft.turn.questions.size > 0) {
      state.journal.rollBack();
      results.clear();
      draft = committer.begin(run);
      draft.turn.more = true;
    }
    services.watch.expect(task);
    if (await driver.adopt(run, committer.commit(run, draft))) return receiptFor(task, false);
    services.watch.forget(id);
    return undefined;
  }

  /** The policy knows capabilities, not workflows. A run is shared with a caller who may call all that it calls. */
  async #repeat(existing: StoredTask, work: Work, hash: string | undefined, { workflow }: Resolved): Promise<Receipt> {
    const { directory, store } = this.#parts.context;
    const { source_agent: caller, tenant = DEFAULT_TENANT, idempotency_key: key } = work;
    if (existing.task.input_hash !== hash) {
      const detail = `The idempotency key "${key}" was already used with another input or workflow. Send the same, or use a new key.`;
      throw new ReachError("IDEMPOTENCY_CONFLICT", detail);
    }
    if (!directory.isOperator(caller) && !partiesTo(existing.task).includes(caller)) {
      const { definition } = (await this.#machinery.log.read(work.message_id))?.state.workflow ?? workflow;
      for (const { capability, tenant: own = tenant } of actionsIn(definition)) {
        const tags = capability === undefined ? [] : directory.catalog.expand(capability);
        if (tags.every((tag) => directory.permits(caller, tag, String(own)))) continue;
        throw new ReachError(
          "FORBIDDEN",
          `The access policy does not let ${caller} call "${capability}". Ask an operator.`,
        );
      }
      await store.apply(existing, { type: "share", caller });
    }
    return receiptFor(existing.task, true);
  }
}
