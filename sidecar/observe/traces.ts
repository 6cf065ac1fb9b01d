import type { StoredMsg } from "@nats-io/jetstream";
import type { z } from "zod";
import { TASK_STREAM, TRACE_STREAM, USAGE_STREAM } from "../../broker/layout.js";
import { firstLineOf, type Line } from "../../broker/stream-cursor.js";
import { readPages } from "../../broker/stream-reader.js";
import { toStoredTask } from "../../broker/task-store.js";
import { type CallEvent, callEventSchema } from "../../protocol/call-events.js";
import { ReachError } from "../../protocol/errors.js";
import { ledgerEntrySchema } from "../../protocol/ledger-entry.js";
import type { HistoryQuery } from "../../protocol/queries.js";
import type { HopSummary, Journey } from "../../protocol/reports.js";
import { subjects } from "../../protocol/subjects.js";
import { TASK_STATES, type Task } from "../../protocol/task.js";
import { toTraceId } from "../../protocol/trace.js";
import type { Context } from "../context.js";
import { groupBy, readEach } from "../maps.js";
import { findTask } from "../tasks/records.js";
import { callHop, stateOf } from "./call-hop.js";
import type { HopDraft } from "./hop.js";
import { factsOf, HopIndex, unknownPage } from "./hop-index.js";
import { type Found, type HopTable, newestFirst } from "./hop-table.js";
import { journeyOf, openTo } from "./journey.js";
import { taskHop } from "./task-hop.js";

/** Of calls and of tasks, in one answer. A larger trace keeps its roots, its trouble and its newest hops. */
const MAX_HOPS = 2000;
/** Where a trace's records are at least this dense, one pass is quicker than a read for each task. */
const MESSAGES_PER_TASK = 20;

function fill(table: HopTable, page: Line[]): void {
  for (const message of page) {
    const event = callEventSchema.safeParse(firstLineOf(message)).data;
    if (!event) continue;
    const { started_at: started, ended_at } = event;
    const facts = Object.assign(factsOf(event.work), {
      agent: event.type === "ran" ? event.agent : event.deliveries.at(-1)?.agent,
      state: stateOf(event),
      started,
      duration: ended_at === undefined ? undefined : ended_at - started,
      final: event.type === "sent" && ended_at !== undefined,
    });
    table.put(facts, message.seq, message.seq);
  }
}

const toEvent = (message: StoredMsg): CallEvent => callEventSchema.parse(message.json());
const toTask = (message: StoredMsg): Task => toStoredTask(message).task;
const present = <Item>(item: Item | undefined): item is Item => item !== undefined;

/** Reads journeys: the records of tasks and the events of calls. `party` is undefined for an operator. */
export class Traces {
  readonly calls: HopIndex;
  readonly #tasks: HopIndex;
  readonly #context: Context;

  constructor(context: Context, tasks: HopIndex) {
    this.#context = context;
    this.#tasks = tasks;
    this.calls = new HopIndex(context, {
      topic: "find-calls",
      stream: TRACE_STREAM,
      subject: subjects.trace("*"),
      fill,
    });
  }

  /** `id` is a trace id or its text, the id of a hop, or an idempotency key. */
  async journey(id: string, party: string | undefined): Promise<Journey> {
    let hidden = false;
    for await (const { traceId, focus } of this.#meanings(id.trim(), party)) {
      const [calls, tasks] = await Promise.all([this.#callsIn(traceId), this.#tasksIn(traceId)]);
      const all = [...calls.drafts, ...tasks.drafts];
      const drafts = party === undefined ? all : openTo(party, all);
      hidden ||= all.length > 0;
      if (drafts.length === 0) continue;
      const ids = new Set(drafts.map(({ summary }) => summary.id));
      const entries = await this.#readAll(USAGE_STREAM, subjects.usageOf(traceId), ledgerEntrySchema);
      const ledger = entries.filter(({ work }) => party === undefined || ids.has(work?.message_id ?? ""));
      return { ...journeyOf(traceId, drafts, ledger), focus, omitted: calls.omitted + tasks.omitted };
    }
    if (hidden)
      throw new ReachError(
        "FORBIDDEN",
        `The trace of "${id}" is open only to operators and to the parties to its work.`,
      );
    const causes =
      "Check the id. Journeys go after the retention, and a call that was answered with Reach-Sampled: false has none.";
    throw new ReachError("NOT_FOUND", `No trace, call, task or idempotency key "${id}" is known. ${causes}`);
  }

  /** The routing history, newest first. */
  async history(query: HistoryQuery, party: string | undefined): Promise<{ hops: HopSummary[]; next?: string }> {
    const { kind, since, until, before: after, root, min_duration, limit, ...exact } = query;
    const now = this.#context.clock.now();
    const before = after === undefined ? undefined : await this.#placeOf(after);
    const wanted = { ...exact, root, min_duration, limit, party, before, since: since?.(now), until: until?.(now) };
    const none: Found = { rows: [], total: 0 };
    const [calls, tasks] = await Promise.all([
      kind && kind !== "call" ? none : this.calls.find(wanted),
      kind === "call" ? none : this.#tasks.find({ ...wanted, run: kind && kind === "run" }),
    ]);
    const page = [...calls.rows, ...tasks.rows].sort(newestFirst).slice(0, limit);
    const ofCalls = new Set(calls.rows);
    const drafts = await readEach(page, async (row) => {
      const index = ofCalls.has(row) ? this.calls : this.#tasks;
      const decode = (message: StoredMsg) =>
        index === this.calls ? callHop([toEvent(message)], now) : taskHop([toTask(message)], now);
      return (await index.read([row], decode))[0];
    });
    const fields = Object.entries(exact).filter(([, value]) => value !== undefined) as [keyof HopSummary, string][];
    const open = drafts.filter(present).filter(({ parties }) => party === undefined || parties.includes(party));
    const hops = open
      .map(({ summary }) => summary)
      .filter((hop) => fields.every(([field, value]) => hop[field] === value));
    return { hops, next: calls.total + tasks.total > limit ? open.at(-1)?.summary.id : undefined };
  }

  async #placeOf(id: string): Promise<Found["rows"][number]> {
    const found = await Promise.all([this.calls, this.#tasks].map((index) => index.find({ id, limit: 1 })));
    const [place] = found.flatMap(({ rows }) => rows);
    if (place) return place;
    throw unknownPage(id);
  }

  /** What an id may stand for, the cheapest look first. */
  async *#meanings(id: string, party: string | undefined): AsyncGenerator<{ traceId: string; focus?: string }> {
    const named = ({ work }: Pick<Task, "work">) => ({ traceId: work.trace_id, focus: work.message_id });
    const stored = await findTask(this.#context, id);
    if (stored) yield named(stored.task);
    yield { traceId: toTraceId(id) };
    const keyed = await this.#tasks.read((await this.#tasks.find({ key: id, party, limit: 5 })).rows, toTask);
    for (const task of keyed) if (task?.work.idempotency_key === id) yield named(task);
    const [call] = await this.calls.read((await this.calls.find({ id, limit: 1 })).rows, toEvent);
    if (call) yield named(call);
  }

  async #callsIn(traceId: string): Promise<{ drafts: HopDraft[]; omitted: number }> {
    const events = await this.#readAll(TRACE_STREAM, subjects.trace(traceId), callEventSchema);
    const now = this.#context.clock.now();
    const all = [...groupBy(events, ({ work }) => work.message_id).values()]
      .map((own) => callHop(own, now))
      .filter(present);
    const rank = ({ summary }: HopDraft) =>
      Number(summary.state === "completed") + Number(summary.parent_id !== undefined);
    const drafts =
      all.length > MAX_HOPS ? all.sort((a, b) => rank(a) - rank(b) || b.start - a.start).slice(0, MAX_HOPS) : all;
    return { drafts, omitted: all.length - drafts.length };
  }

  async #tasksIn(trace_id: string): Promise<{ drafts: HopDraft[]; omitted: number }> {
    const newest = await this.#tasks.find({ trace_id, limit: MAX_HOPS });
    let { rows } = newest;
    if (newest.total > MAX_HOPS) {
      const troubles = TASK_STATES.filter((state) => state !== "completed").map((state) => ({ state }));
      const telling = [{ root: true }, { run: true }, ...troubles];
      const found = await Promise.all(telling.map((filter) => this.#tasks.find({ trace_id, limit: 100, ...filter })));
      rows = [...new Map([...found, newest].flatMap((one) => one.rows).map((row) => [row.first, row])).values()].slice(
        0,
        MAX_HOPS,
      );
    }
    const histories = await this.#historiesOf(trace_id, rows);
    const now = this.#context.clock.now();
    const drafts = histories.map((records) => taskHop(records, now)).filter(present);
    return {
      drafts: drafts.filter(({ summary }) => summary.trace_id === trace_id),
      omitted: newest.total - rows.length,
    };
  }

  async #historiesOf(traceId: string, rows: Found["rows"]): Promise<Task[][]> {
    if (rows.length === 0) return [];
    const { broker, store } = this.#context;
    const first = Math.min(...rows.map((row) => row.first));
    const last = Math.max(...rows.map((row) => row.seq));
    if (rows.length > 20 && last - first < rows.length * MESSAGES_PER_TASK) {
      const latest = new Set(rows.map(({ seq }) => seq));
      const records: { task: Task; seq: number }[] = [];
      for await (const page of readPages(broker, TASK_STREAM, ">", first - 1)) {
        for (const message of page) {
          if (message.subject.startsWith(subjects.task("")) && message.string().includes(traceId))
            records.push({ task: toTask(message), seq: message.seq });
        }
        if ((page.at(-1)?.seq ?? last) >= last) break;
      }
      const histories = [...groupBy(records, ({ task }) => task.work.message_id).values()];
      return histories
        .filter((own) => own.some(({ seq }) => latest.has(seq)))
        .map((own) => own.map(({ task }) => task));
    }
    return readEach(rows, async (row) => {
      const [id] = await this.#tasks.read([row], (message) => toTask(message).work.message_id);
      const records: Task[] = [];
      if (id) for await (const { task } of store.history(id, row.first - 1)) records.push(task);
      return records;
    });
  }

  async #readAll<Item>(stream: string, subject: string, schema: z.ZodType<Item>): Promise<Item[]> {
    const items: Item[] = [];
    for await (const page of readPages(this.#context.broker, stream, subject, 0)) {
      items.push(...page.map((message) => schema.safeParse(firstLineOf(message)).data).filter(present));
    }
    return items;
  }
}
