// Values with expressions in their strings. A template gives JSON text, so a value that it only moves is not respelled.
import { compileCel, pathOf, pathsIn } from "../cel.js";
import type { Path } from "../document.js";
import { messageOf, ReachError } from "../errors.js";
import { stringifyJson } from "../json.js";
import { membersOf } from "../members.js";
import { MAX_PAYLOAD_BYTES, Payload, payloadTooLarge } from "../payload.js";
import { arrayOf, objectOf, type Scope, type Variables } from "./scope.js";

export type Template = (scope: Scope) => Payload;

/** What a template may read, and where its faults go. */
export interface Surroundings {
  readonly variables: readonly string[];
  /** What `steps` holds when it is used as a whole. */
  readonly wholeSteps: readonly string[];
  isStep(name: string): boolean;
  /** Notes that a result is read. Throws if it may not be. */
  read(step: string): void;
  refuse(path: Path, message: string): void;
}

export const OPEN = "${";
const STRING = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const BRACES = new RegExp(`${STRING}|[{}]`, "g");
const FIELDS = new RegExp(String.raw`${STRING}|\bsteps\.([\p{L}\p{M}\p{N}_-]+)|\.(\??)([\p{L}\p{M}\p{N}_]+)`, "gu");
const IDENTIFIER = /^[A-Za-z_]\w*$/;
const MAX_EXPRESSION_LENGTH = 4096;

export const holdsExpression = (value: unknown): boolean => stringifyJson(value).includes(OPEN);

export function compileTemplate(value: unknown, path: Path, around: Surroundings): Template {
  if (typeof value === "string" && value.includes(OPEN)) {
    try {
      return compileText(value, around);
    } catch (error) {
      around.refuse(path, messageOf(error));
    }
  } else if (Array.isArray(value)) {
    const items = value.map((item, at) => compileTemplate(item, [...path, at], around));
    return (scope) => arrayOf(items.map((item) => item(scope)));
  } else if (typeof value === "object" && value !== null) {
    const fields = Object.entries(value).map(
      ([key, item]) => [key, compileTemplate(item, [...path, key], around)] as const,
    );
    return (scope) => objectOf(fields.map(([key, field]) => [key, field(scope)]));
  }
  const constant = Payload.fromLine(stringifyJson(value));
  return () => constant;
}

/** For `when` and `for_each`, which are one expression with or without its braces. */
export function compileBare(value: unknown, path: Path, around: Surroundings): Template {
  if (typeof value !== "string") return compileTemplate(value, path, around);
  const text = value.includes(OPEN) ? value.trim() : `${OPEN}${value}}`;
  const end = closingBrace(text, OPEN.length);
  if (end >= 0 && (!text.startsWith(OPEN) || end < text.length - 1)) {
    around.refuse(path, `This would give text. Put the whole expression inside one ${OPEN}…}.`);
  }
  return compileTemplate(text, path, around);
}

function closingBrace(text: string, from: number): number {
  let depth = 0;
  for (const match of text.slice(from, from + MAX_EXPRESSION_LENGTH + 1).matchAll(BRACES)) {
    if (match[0] === "{") depth++;
    else if (match[0] === "}" && depth-- === 0) return from + match.index;
  }
  return -1;
}

function compileText(text: string, around: Surroundings): Template {
  const parts: (string | Template)[] = [];
  let at = 0;
  for (let open = text.indexOf(OPEN); open >= 0; open = text.indexOf(OPEN, at)) {
    const start = open + OPEN.length;
    if (text[open - 1] === "$") {
      parts.push(text.slice(at, open - 1) + OPEN);
      at = start;
      continue;
    }
    const end = closingBrace(text, start);
    if (end < 0) {
      throw new Error(
        `${OPEN} has no closing } within ${MAX_EXPRESSION_LENGTH} characters. For the text itself, write $${OPEN}.`,
      );
    }
    parts.push(text.slice(at, open), compileExpression(text.slice(start, end).trim(), around));
    at = end + 1;
  }
  parts.push(text.slice(at));
  const [before, only, after] = parts;
  // A YAML block ends in a line break that its author does not see.
  if (parts.length === 3 && before === "" && (after === "" || after === "\n") && typeof only === "function")
    return only;
  return (scope) => {
    let joined = "";
    for (const part of parts) {
      joined += typeof part === "string" ? part : asText(part(scope));
      if (joined.length > MAX_PAYLOAD_BYTES) throw payloadTooLarge();
    }
    return Payload.fromLine(JSON.stringify(joined));
  };
}

const asText = ({ json }: Payload): string => (json[0] === '"' ? JSON.parse(json) : json);

/** CEL's names are ASCII words. Other fields, and steps such as `fetch-page`, are rewritten as lookups. */
const quoteFields = (text: string, around: Surroundings): string =>
  text.replace(FIELDS, (match, step?: string, optional?: string, field?: string) => {
    if (step !== undefined) {
      const [first = ""] = step.split("-");
      const name = around.isStep(step) || !around.isStep(first) ? step : first;
      return IDENTIFIER.test(name) ? match : `steps["${name}"]${step.slice(name.length)}`;
    }
    return field === undefined || /^\w+$/.test(field) ? match : `[${optional}"${field}"]`;
  });

function compileExpression(text: string, around: Surroundings): Template {
  const what = `The expression "${text.slice(0, 200)}"`;
  const expression = compileCel(quoteFields(text, around), what);
  const unknown = expression.names.find((name) => !around.variables.includes(name));
  if (unknown !== undefined) {
    const hint = around.isStep(unknown)
      ? `Write steps.${unknown}.`
      : `Here it can read ${around.variables.join(", ")}.`;
    throw new Error(`${what} reads "${unknown}", which is not defined. ${hint}`);
  }
  const whole = around.wholeSteps.map((step) => ["steps", step]);
  const isWhole = (path: string[]) => path.length === 1 && path[0] === "steps";
  const paths = pathsIn(expression.ast).flatMap((path) => (isWhole(path) ? whole : [path]));
  const steps = [...new Set(paths.flatMap(([root, step]) => (root === "steps" && step !== undefined ? step : [])))];
  for (const step of steps) around.read(step);

  const plain = text.includes("?") ? undefined : pathOf(expression.ast);
  if (plain && isWhole(plain))
    return (scope) => charged(scope, objectOf(steps.map((step) => [step, scope.resultOf(step)])));
  if (plain) return (scope) => charged(scope, lookUp(scope, plain, what));
  return (scope) => {
    // Each operand may be copied once for every other, as in a + b + c.
    const operands = Math.max(1, paths.length - whole.length);
    for (const path of paths) scope.spend(scope.follow(path).value.line.length * operands);
    const variables: Record<string, unknown> = {};
    for (const name of expression.names) variables[name] = scope.variables[name as keyof Variables]?.value;
    variables.steps = Object.fromEntries(steps.map((step) => [step, scope.resultOf(step).value]));
    return charged(scope, Payload.fromValue(toJsonValue(expression.evaluate(variables), what), what));
  };
}

function charged(scope: Scope, value: Payload): Payload {
  scope.spend(value.line.length);
  return value;
}

function lookUp(scope: Scope, path: string[], what: string): Payload {
  const { value, missing } = scope.follow(path);
  if (missing === undefined) return value;
  const members = membersOf(value);
  let has = `It is ${value.json.slice(0, 40)}`;
  if (Array.isArray(members)) has = `It is a list of ${members.length}`;
  else if (members?.size) has = `It has ${[...members.keys()].slice(0, 20).join(", ")}`;
  throw new ReachError(
    "INVALID_INPUT",
    `${what} failed: ${path.slice(0, missing).join(".")} has no "${path[missing]}". ${has}.`,
  );
}

/** CEL has values that JSON lacks, and writing them as null or {} would hide a mistake. */
function toJsonValue(value: unknown, what: string): unknown {
  if (Array.isArray(value)) return value.map((item) => toJsonValue(item, what));
  if (value instanceof Date) return value.toISOString();
  if (typeof value === "number" ? Number.isFinite(value) : typeof value !== "object" || value === null) return value;
  if (typeof value === "object" && value !== null) {
    if ([Object.prototype, null].includes(Object.getPrototypeOf(value))) {
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, toJsonValue(item, what)]));
    }
    if (typeof value.valueOf() === "bigint") return value.valueOf();
  }
  const advice =
    typeof value === "number" ? "Look for a division by zero" : "Use string(), or orValue() on an optional";
  throw new ReachError("INVALID_INPUT", `${what} gives a value that JSON cannot hold. ${advice}.`);
}
