import { ReachError } from "../errors.js";
import { membersOf } from "../members.js";
import { isBlob, Payload } from "../payload.js";
import type { RunState, StepState } from "./run-state.js";
import { arrayOf, Scope, type Variables } from "./scope.js";

/** The packed parts of a step's result. */
export function partsOf({ step, status, units, count, answer }: StepState): string[] {
  if (status === "skipped") return [];
  return step.main ? units.slice(0, count).map(({ result }) => result ?? "null") : [answer ?? "null"];
}

/** A run's values, made once and kept, so that an item of a long list costs no more than one of a short list. */
export class Results {
  readonly input: Payload;
  /** The length of everything held, roughly. */
  size = 0;
  readonly #state: RunState;
  readonly #blobs = new Map<string, Payload>();
  readonly #results = new Map<string, Payload>();
  readonly #lists = new Map<StepState, Payload[]>();

  constructor(state: RunState, input: Payload) {
    this.#state = state;
    this.input = input;
  }

  /** The large results that must be provided before these steps can be read. */
  missing(steps: Iterable<string>): string[] {
    const unread = [...steps].filter((name) => !this.#results.has(name));
    return unread.flatMap((name) => partsOf(this.#state.stepNamed(name))).filter((packed) => this.lacks(packed));
  }

  lacks(packed: string): boolean {
    return isBlob(packed) && !this.#blobs.has(packed);
  }

  provide(packed: string, payload: Payload): void {
    this.#blobs.set(packed, payload);
    this.size += payload.line.length;
  }

  unpack(packed: string): Payload {
    return this.#blobs.get(packed) ?? Payload.fromLine(packed);
  }

  readonly of = (name: string): Payload => {
    let result = this.#results.get(name);
    if (result) return result;
    const state = this.#state.stepNamed(name);
    const parts = partsOf(state).map((packed) => this.unpack(packed));
    result = state.step.forEach && state.status !== "skipped" ? arrayOf(parts) : (parts[0] ?? Payload.NULL);
    this.#results.set(name, result);
    this.size += result.line.length;
    return result;
  };

  scope(more?: Variables): Scope {
    return new Scope({ input: this.input, ...more }, this.of);
  }

  /** Undefined for a step without `for_each`. */
  itemsOf(state: StepState): Payload[] | undefined {
    const known = this.#lists.get(state);
    if (known || !state.step.forEach) return known;
    const list = state.step.forEach(this.scope());
    // A skipped step yields null, and its dependants still run.
    const items = list.json === "null" ? [] : membersOf(list);
    if (!Array.isArray(items)) {
      throw new ReachError("INVALID_INPUT", `for_each must give a list, and gave ${list.json.slice(0, 80)}.`);
    }
    this.#lists.set(state, items);
    this.size += list.line.length;
    return items;
  }

  clear(): void {
    this.#blobs.clear();
    this.#results.clear();
    this.#lists.clear();
    this.size = 0;
  }
}
