import { ReachError } from "../errors.js";
import { membersOf } from "../members.js";
import { MAX_PAYLOAD_BYTES, Payload, payloadTooLarge } from "../payload.js";

/** In characters read. It bounds the time and memory of all the expressions of one task together. */
const MAX_WORK = 4 * MAX_PAYLOAD_BYTES;

export type Variables = Partial<Record<"input" | "item" | "index" | "error" | "result", Payload>>;

/** The values that a step's expressions can see. */
export class Scope {
  work = 0;
  readonly variables: Variables;
  readonly resultOf: (step: string) => Payload;

  constructor(variables: Variables, resultOf: (step: string) => Payload) {
    this.variables = variables;
    this.resultOf = resultOf;
  }

  spend(work: number): void {
    this.work += work;
    if (this.work <= MAX_WORK) return;
    throw new ReachError("INVALID_INPUT", "Its expressions read too much data. Do that work in an agent.");
  }

  /** Follows a path as far as it leads. `missing` is the place in it of the first name that is not there. */
  follow(path: readonly string[]): { value: Payload; missing?: number } {
    const [root = "", step = ""] = path;
    let value = root === "steps" ? this.resultOf(step) : (this.variables[root as keyof Variables] ?? Payload.NULL);
    for (let at = root === "steps" ? 2 : 1; at < path.length; at++) {
      const members = membersOf(value);
      const name = path[at] ?? "";
      const member = Array.isArray(members) ? members[/^\d+$/.test(name) ? Number(name) : -1] : members?.get(name);
      if (!member) return { value, missing: at };
      value = member;
    }
    return { value };
  }
}

/** Joins pieces of JSON, and refuses a result that is too large before it is built. */
function joinJson(open: string, parts: string[], close: string): Payload {
  let length = 0;
  for (const part of parts) length += part.length + 1;
  if (length > MAX_PAYLOAD_BYTES) throw payloadTooLarge();
  return Payload.fromLine(open + parts.join(",") + close);
}

export function arrayOf(items: Payload[]): Payload {
  const parts = items.map(({ json }) => json);
  return joinJson("[", parts, "]");
}

export function objectOf(members: [string, Payload][]): Payload {
  const parts = members.map(([key, value]) => `${JSON.stringify(key)}:${value.json}`);
  return joinJson("{", parts, "}");
}
