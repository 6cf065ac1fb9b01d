// A million hops as objects would take a gigabyte and stall the collector. Here each is 84 bytes of numbers: hashes to
// search by, and the sequence at which the broker has the rest. A pass over a million takes milliseconds.
import { z } from "zod";
import { isFinished, TASK_STATES, type TaskState } from "../../protocol/task.js";

const TEXT_FIELDS = ["trace_id", "parent_id", "key", "capability", "tenant", "caller", "agent"] as const;
type TextField = (typeof TEXT_FIELDS)[number];

export interface HopFacts extends Partial<Record<TextField, string>> {
  id: string;
  state: TaskState;
  started: number;
  duration: number | undefined;
  run?: boolean;
  /** Other callers that it is open to. */
  shared?: string[];
  /** The best source has spoken, so only facts that are final too replace these. */
  final?: boolean;
}

const text = z.string().optional();
const number = z.number().optional();

/** Orders hops by their start, then by the sequence of their first message. */
const placeSchema = z.object({ started: z.number(), first: z.number() });
export type Place = z.output<typeof placeSchema>;

export const hopQuerySchema = z.object({
  ...({ id: text, trace_id: text, parent_id: text, key: text, capability: text, tenant: text } as const),
  ...({ caller: text, agent: text, party: text, since: number, until: number, min_duration: number } as const),
  state: z.enum(TASK_STATES).optional(),
  run: z.boolean().optional(),
  root: z.boolean().optional(),
  before: placeSchema.optional(),
  limit: z.number(),
});
export type HopQuery = z.output<typeof hopQuerySchema>;

export const foundSchema = z.object({ rows: z.array(placeSchema.extend({ seq: z.number() })), total: z.number() });
export type Found = z.output<typeof foundSchema>;

export const newestFirst = (a: Place, b: Place): number => b.started - a.started || b.first - a.first;

const [ID, SEQ, FIRST, STARTED, DURATION, WIDE] = [0, 1, 2, 3, 4, 5];
const [CALLER, AGENT, PARENT] = [
  TEXT_FIELDS.indexOf("caller"),
  TEXT_FIELDS.indexOf("agent"),
  TEXT_FIELDS.indexOf("parent_id"),
];
const [STATE, FLAGS, NARROW] = [TEXT_FIELDS.length, TEXT_FIELDS.length + 1, TEXT_FIELDS.length + 2];
const [RUN, FINAL] = [1, 2];
const SMALLEST = 1024;

/** FNV-1a. Zero stands for no text. Hashes can collide, so check what is read by them. */
function hash(value: string | undefined, prime = 0x01000193): number {
  if (value === undefined) return 0;
  let sum = 0x811c9dc5;
  for (let at = 0; at < value.length; at++) sum = Math.imul(sum ^ value.charCodeAt(at), prime);
  return sum ^ (sum >>> 15) || 1;
}

/** 53 bits, because two ids with one hash would share a row. */
const hashId = (id: string): number => (hash(id, 0x5bd1e995) >>> 11) * 2 ** 32 + (hash(id) >>> 0);

export class HopTable {
  readonly #most: number;
  #wide = new Float64Array(0);
  #narrow = new Int32Array(0);
  /** Open addressing from an id's hash to its row plus one. */
  #slots = new Int32Array(1);
  #shared = new Map<number, number[]>();
  #size = 0;
  #firstSeq = 0;

  /** Past `most` rows, the oldest finished ones are dropped. */
  constructor(most = 2_000_000) {
    this.#most = most;
  }

  get size(): number {
    return this.#size;
  }

  put(facts: HopFacts, firstSeq: number, seq: number): void {
    if (this.#size * WIDE === this.#wide.length) this.#makeRoom();
    const id = hashId(facts.id);
    const slot = this.#slotOf(id);
    const [wide, narrow] = [this.#wide, this.#narrow];
    let row = (this.#slots[slot] ?? 0) - 1;
    if (row < 0) {
      row = this.#size++;
      this.#slots[slot] = row + 1;
      wide[row * WIDE + ID] = id;
      wide[row * WIDE + FIRST] = firstSeq;
    } else if (this.#small(row, FLAGS) & FINAL && !facts.final) return;
    wide[row * WIDE + SEQ] = seq;
    wide[row * WIDE + STARTED] = facts.started;
    wide[row * WIDE + DURATION] = facts.duration ?? Number.NaN;
    for (const [column, field] of TEXT_FIELDS.entries()) narrow[row * NARROW + column] = hash(facts[field]);
    narrow[row * NARROW + STATE] = TASK_STATES.indexOf(facts.state);
    narrow[row * NARROW + FLAGS] = (facts.run ? RUN : 0) | (facts.final ? FINAL : 0);
    if (facts.shared)
      this.#shared.set(
        id,
        facts.shared.map((caller) => hash(caller)),
      );
  }

  /** Rows whose message is gone are hidden at once, and make way when room is next needed. */
  trim(firstSeq: number): void {
    this.#firstSeq = firstSeq;
  }

  clear(): void {
    this.#rebuild([]);
  }

  /** Newest first. `total` counts all that match. */
  find(query: HopQuery, now: number): Found {
    const { limit, before } = query;
    const matches = this.#matcher(query, now);
    const only = query.id === undefined ? undefined : (this.#slots[this.#slotOf(hashId(query.id))] ?? 0) - 1;
    let rows: Found["rows"] = [];
    let oldest = -Infinity;
    let total = 0;
    for (let row = only ?? this.#size - 1; row >= Math.max(only ?? 0, 0); row--) {
      if (!matches(row)) continue;
      const started = this.#big(row, STARTED);
      const first = this.#big(row, FIRST);
      if (before && (started > before.started || (started === before.started && first >= before.first))) continue;
      total++;
      if (started < oldest || rows.push({ started, first, seq: this.#big(row, SEQ) }) < 2 * limit) continue;
      rows = rows.sort(newestFirst).slice(0, limit);
      oldest = rows.at(-1)?.started ?? oldest;
    }
    return { rows: rows.sort(newestFirst).slice(0, limit), total };
  }

  #matcher(query: HopQuery, now: number): (row: number) => boolean {
    const { since = -Infinity, until = Infinity, min_duration: shortest, run, state } = query;
    const wanted = TEXT_FIELDS.flatMap((field, column) =>
      query[field] === undefined ? [] : [{ column, value: hash(query[field]) }],
    );
    if (query.root) wanted.push({ column: PARENT, value: 0 });
    if (state) wanted.push({ column: STATE, value: TASK_STATES.indexOf(state) });
    const party = hash(query.party);
    return (row) => {
      for (const { column, value } of wanted) if (this.#small(row, column) !== value) return false;
      const started = this.#big(row, STARTED);
      if (started < since || started >= until || this.#big(row, SEQ) < this.#firstSeq) return false;
      if (run !== undefined && run !== Boolean(this.#small(row, FLAGS) & RUN)) return false;
      if (shortest !== undefined) {
        const duration = this.#big(row, DURATION);
        if ((Number.isNaN(duration) ? now - started : duration) < shortest) return false;
      }
      if (party === 0 || this.#small(row, CALLER) === party || this.#small(row, AGENT) === party) return true;
      return this.#shared.size > 0 && this.#shared.get(this.#big(row, ID))?.includes(party) === true;
    };
  }

  #big(row: number, column: number): number {
    return this.#wide[row * WIDE + column] ?? 0;
  }

  #small(row: number, column: number): number {
    return this.#narrow[row * NARROW + column] ?? 0;
  }

  #slotOf(id: number): number {
    const mask = this.#slots.length - 1;
    for (let slot = id & mask; ; slot = (slot + 1) & mask) {
      const taken = this.#slots[slot];
      if (!taken || this.#big(taken - 1, ID) === id) return slot;
    }
  }

  #makeRoom(): void {
    const live: number[] = [];
    for (let row = 0; row < this.#size; row++) if (this.#big(row, SEQ) >= this.#firstSeq) live.push(row);
    let excess = live.length >= this.#most ? live.length - Math.floor(this.#most * 0.9) : 0;
    const finished = (row: number) => isFinished(TASK_STATES[this.#small(row, STATE)] ?? "pending");
    this.#rebuild(live.filter((row) => !(excess > 0 && finished(row) && excess--)));
  }

  #rebuild(rows: number[]): void {
    const grown = Math.min(Math.max(SMALLEST, rows.length * 1.5), this.#most);
    const room = Math.ceil(Math.max(grown, rows.length * 1.1 + 1));
    const [wide, narrow, shared] = [this.#wide, this.#narrow, this.#shared];
    this.#wide = new Float64Array(room * WIDE);
    this.#narrow = new Int32Array(room * NARROW);
    this.#slots = new Int32Array(2 ** Math.ceil(Math.log2(room * 1.5)));
    this.#shared = new Map();
    this.#size = rows.length;
    for (const [to, from] of rows.entries()) {
      for (let at = 0; at < WIDE; at++) this.#wide[to * WIDE + at] = wide[from * WIDE + at] ?? 0;
      for (let at = 0; at < NARROW; at++) this.#narrow[to * NARROW + at] = narrow[from * NARROW + at] ?? 0;
      const id = this.#big(to, ID);
      this.#slots[this.#slotOf(id)] = to + 1;
      const callers = shared.size > 0 && shared.get(id);
      if (callers) this.#shared.set(id, callers);
    }
  }
}
