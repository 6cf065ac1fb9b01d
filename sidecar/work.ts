import { randomId } from "../broker/random-id.js";
import type { Work } from "../protocol/envelope.js";
import { parseInput, ReachError } from "../protocol/errors.js";
import { tagSchema } from "../protocol/names.js";
import { DEFAULT_PRIORITY, type WorkOptions } from "../protocol/options.js";
import type { Context } from "./context.js";
import { Job } from "./execution/job.js";
import { PerSecond } from "./per-second.js";
import type { Origin } from "./requests.js";

const TRACES_PER_SECOND = 200;
const MAX_KNOWN_TAGS = 4096;

export const parentOf = (origin: Origin): Job | undefined => (origin.parent instanceof Job ? origin.parent : undefined);

/** Turns a request into work: gives it ids, stamps who sent it, and passes down what a parent hands on. */
export class WorkFactory {
  readonly #context: Context;
  readonly #tags = new Map<string, string>();
  readonly #traces = new PerSecond(TRACES_PER_SECOND);

  constructor(context: Context) {
    this.#context = context;
  }

  create(capability: string, options: WorkOptions, origin: Origin): Work {
    const parent = parentOf(origin);
    const above = parent?.work;
    const trace = origin.trace;
    const work: Work = {
      message_id: randomId(),
      trace_id: above?.trace_id ?? trace?.traceId ?? randomId(),
      span_id: randomId(16),
      parent_span_id: trace?.spanId ?? parent?.spanId,
      sampled: above?.sampled ?? this.#traces.admits(),
      recorded: trace?.sampled ?? above?.recorded,
      source_agent: origin.caller ?? this.#context.self.agent_id,
      capability: this.#tags.get(capability) ?? this.#learnTag(capability),
      priority: options.priority ?? above?.priority ?? DEFAULT_PRIORITY,
      tenant: options.tenant ?? above?.tenant,
      idempotency_key: options.idempotency_key,
    };
    if (parent && above) {
      work.parent_id = above.message_id;
      work.root = above.root ?? above.message_id;
      work.path = [...(above.path ?? []), parent.capability];
      work.ancestors = parent.durable ? [...(above.ancestors ?? []), above.message_id] : above.ancestors;
      work.budgets = above.budgets;
    }
    if (origin.crossing) Object.assign(work, origin.crossing);
    if (options.budget) work.budgets = [...(work.budgets ?? []), { id: work.message_id, ...options.budget }];
    this.#context.observer.spans.place(work, trace);
    return work;
  }

  /** Refuses nested work that goes too deep, or whose tree has grown too large. */
  async admitNested({ root, path = [], capability, budgets }: Work): Promise<void> {
    const { settings, ledger } = this.#context;
    const refuse = (problem: string, setting: string) =>
      new ReachError(
        "DELEGATION_LIMIT",
        `${problem}: ${[...path, capability].join(" → ")}. Look for a loop, or raise the mesh's ${setting}.`,
      );
    if (path.length > settings.max_depth)
      throw refuse(`Work is nested more than ${settings.max_depth} deep`, "max_depth");
    if (budgets) await ledger.settled();
    if (root && (await ledger.countDescendant(root)) > settings.max_descendants) {
      throw refuse(`One request has led to more than ${settings.max_descendants} others`, "max_descendants");
    }
  }

  #learnTag(capability: string): string {
    const tag = parseInput(tagSchema, capability, "The capability");
    if (this.#tags.size >= MAX_KNOWN_TAGS) this.#tags.clear();
    this.#tags.set(capability, tag);
    return tag;
  }
}
