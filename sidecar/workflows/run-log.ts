import { setTimeout as sleep } from "node:timers/promises";
import type { StoredMsg } from "@nats-io/jetstream";
import { TASK_STREAM } from "../../broker/layout.js";
import { readMessage, readPages, STORAGE_PATIENCE, storageUnavailable } from "../../broker/stream-reader.js";
import type { StoredTask } from "../../broker/task-store.js";
import type { Payload } from "../../protocol/payload.js";
import { subjects } from "../../protocol/subjects.js";
import type { Workflow } from "../../protocol/workflow/compile.js";
import { entrySchema, type RunHeader } from "../../protocol/workflow/log.js";
import { Results } from "../../protocol/workflow/results.js";
import { RunState } from "../../protocol/workflow/run-state.js";
import type { Context } from "../context.js";
import { loadInput } from "../tasks/placement.js";
import type { Definitions } from "./definitions.js";

/** A run as one sidecar last saw it. It may be behind, which the next compare-and-set finds out. */
export interface Run {
  readonly id: string;
  readonly state: RunState;
  readonly results: Results;
  record: StoredTask;
  /** The sequence of the last entry that is folded in, or 0 before the first is stored. */
  seq: number;
  /** Who wrote that entry. */
  writer?: string;
  /** Roughly how much memory the fold takes. */
  weight: number;
  /** The sidecar that new steps should report to, if not this one. */
  lead?: string;
  /** The round whose steps this sidecar has cancelled. */
  stopped?: number;
}

export function newRun(record: StoredTask, workflow: Workflow, header: RunHeader, input: Payload): Run {
  const state = new RunState(workflow, header, record.task.created_at);
  const weight = 2048 + input.line.length + 300 * workflow.steps.size;
  return { id: record.task.work.message_id, state, results: new Results(state, input), record, seq: 0, weight };
}

/** Reads runs back from the stream. */
export class RunLog {
  readonly #context: Context;
  readonly #definitions: Definitions;

  constructor(context: Context, definitions: Definitions) {
    this.#context = context;
    this.#definitions = definitions;
  }

  /** The run as it is now, reading only what `known` lacks. Undefined once it has been cleaned away. */
  async read(id: string, known?: Run): Promise<Run | undefined> {
    const { broker, store, blobs } = this.#context;
    const last = await readMessage(broker, TASK_STREAM, { last_by_subj: subjects.run(id) });
    if (!last) return undefined;
    const messages = await this.#between(id, known?.seq ?? 0, last);
    // The record is read second, so it is never older than the log.
    const record = await store.read(id);
    if (!record) return undefined;
    let run = known;
    for (const message of messages) {
      const { header, events, at, by } = entrySchema.parse(message.json());
      if (header) {
        const workflow = this.#definitions.compile((await blobs.unpack(header.definition)).line);
        run = newRun(record, workflow, header, (await loadInput(this.#context, record)).input);
      }
      if (!run) return undefined;
      for (const event of events) run.state.apply(event, at);
      if (events.some(({ type }) => type === "retry")) run.results.clear();
      run.state.journal.keep();
      Object.assign(run, { seq: message.seq, writer: by, weight: run.weight + message.data.length });
    }
    if (run) run.record = record;
    return run;
  }

  /** Pages may come from a replica that is behind, and a run that acted on a part of its log could miss a step's end. */
  async #between(id: string, after: number, last: StoredMsg): Promise<StoredMsg[]> {
    const messages: StoredMsg[] = [];
    const reached = () => messages.at(-1)?.seq ?? after;
    for (const deadline = performance.now() + STORAGE_PATIENCE; reached() < last.seq; ) {
      for await (const page of readPages(this.#context.broker, TASK_STREAM, subjects.run(id), reached()))
        messages.push(...page);
      if (reached() >= last.seq) break;
      if (performance.now() > deadline) throw storageUnavailable("a replica is behind");
      await sleep(20);
    }
    return messages;
  }
}
