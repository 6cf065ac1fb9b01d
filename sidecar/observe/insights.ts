import { ReachError } from "../../protocol/errors.js";
import type { CostQuery, HistoryQuery } from "../../protocol/queries.js";
import type { Costs, HopSummary, Journey, Overview } from "../../protocol/reports.js";
import type { Context } from "../context.js";
import { CostBook } from "./cost-book.js";
import type { HopIndex } from "./hop-index.js";
import { MeshStatistics } from "./mesh-statistics.js";
import { meshMetrics, sidecarMetrics } from "./metrics.js";
import { overviewOf } from "./overview.js";
import { Traces } from "./traces.js";

const USUAL_COST_ROWS = 1000;

/** What this member may read about the mesh's work. A sidecar loads it on first use, and a gateway at its start. */
export class Insights {
  readonly #context: Context;
  readonly #tasks: HopIndex;
  readonly #traces: Traces;
  readonly #costs: CostBook;
  /** Undefined for an operator, who sees everything. */
  readonly #party: string | undefined;
  #statistics: MeshStatistics | undefined;

  constructor(context: Context, tasks: HopIndex) {
    const { agent_id } = context.self;
    this.#context = context;
    this.#tasks = tasks;
    this.#traces = new Traces(context, tasks);
    this.#costs = new CostBook(context);
    this.#party = context.directory.isOperator(agent_id) ? undefined : agent_id;
  }

  /** Makes this the gateway's: it follows the whole mesh, and answers the other sidecars. */
  serve(): void {
    this.#statistics = new MeshStatistics(this.#context);
    for (const view of [this.#tasks, this.#traces.calls, this.#costs]) view.serve();
  }

  journey(id: string): Promise<Journey> {
    return this.#traces.journey(id, this.#party);
  }

  history(query: HistoryQuery): Promise<{ hops: HopSummary[]; next?: string }> {
    return this.#traces.history(query, this.#party);
  }

  /** A file has no place to say that rows were left out, so for one there is no limit unless it is asked for. */
  async costs({ limit, ...query }: CostQuery, forFile = false): Promise<Costs> {
    const rows = limit ?? (forFile ? Number.MAX_SAFE_INTEGER : USUAL_COST_ROWS);
    if (this.#party === undefined) return this.#costs.costs({ ...query, limit: rows });
    throw new ReachError("FORBIDDEN", "Reading costs takes operator rights, which an agent lacks. Use a gateway.");
  }

  overview(window: number): Overview {
    if (!this.#statistics) throw new ReachError("FORBIDDEN", "Only a gateway follows the whole mesh. Ask one.");
    this.#context.observer.meter.report();
    return overviewOf(this.#context, this.#statistics, window);
  }

  metrics(): string {
    this.#context.observer.meter.report();
    return this.#statistics ? meshMetrics(this.#context, this.#statistics) : sidecarMetrics(this.#context);
  }
}
