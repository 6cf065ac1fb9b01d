import { TASK_STREAM } from "../../broker/layout.js";
import { patiently } from "../../broker/stream-reader.js";
import type { TaskState } from "../../protocol/task.js";
import type { Context } from "../context.js";
import type { TaskView } from "../requests.js";
import { partiesTo, summaryOf } from "./view.js";

export interface TaskFilter {
  state?: TaskState;
  capability?: string;
  tenant?: string;
  trace_id?: string;
  parent_id?: string;
  limit?: number;
}

interface Row {
  seq: number;
  view: TaskView;
  parties: (string | undefined)[];
}

const DEFAULT_LIMIT = 100;

/** A rebuildable view of every retained task, built on first use. It serves lists, never execution. */
export class Listing {
  readonly #context: Context;
  /** In order of submission. */
  readonly #rows = new Map<string, Row>();
  #seq = 0;
  #firstSeq = 0;
  #created = "";
  #refreshing: Promise<void> = Promise.resolve();

  constructor(context: Context) {
    this.#context = context;
  }

  /** Newest first. `party` limits it to the tasks that are open to that caller. */
  async list({ limit = DEFAULT_LIMIT, ...filter }: TaskFilter, party: string | undefined): Promise<TaskView[]> {
    await this.refresh();
    const wanted = Object.entries(filter).filter(([, value]) => value !== undefined) as [keyof TaskView, string][];
    const found: TaskView[] = [];
    for (const { view, parties } of this.#rows.values()) {
      if (wanted.every(([field, value]) => view[field] === value) && (!party || parties.includes(party)))
        found.push(view);
    }
    return found.slice(-limit).reverse();
  }

  refresh(): Promise<void> {
    this.#refreshing = this.#refreshing.catch(() => undefined).then(() => this.#catchUp());
    return this.#refreshing;
  }

  async #catchUp(): Promise<void> {
    const { broker, store } = this.#context;
    const { created, state } = await patiently(broker, () => broker.jsm.streams.info(TASK_STREAM));
    if (created !== this.#created) {
      this.#created = created;
      this.#rows.clear();
      this.#seq = 0;
    }
    for await (const { task, seq } of store.history("*", this.#seq)) {
      this.#rows.set(task.work.message_id, { seq, view: summaryOf(task), parties: partiesTo(task) });
      this.#seq = seq;
    }
    if (state.first_seq === this.#firstSeq) return;
    this.#firstSeq = state.first_seq;
    for (const [id, row] of this.#rows) if (row.seq < state.first_seq) this.#rows.delete(id);
  }
}
