import type { ASTNode } from "@marcbachmann/cel-js";
import { LRUCache } from "lru-cache";
import { childrenOf, compileCel } from "./cel.js";
import { ReachError } from "./errors.js";
import { convert, type Facts, isNumeric, isSame, numberIn } from "./facts.js";

export interface Constraint {
  /** The values that it reads. */
  readonly names: readonly string[];
  /** False too if a value is missing or of the wrong type. */
  holds(facts: Facts): boolean;
}

const SHORTHAND = /^(?:attr\.)?([\p{L}_][\p{L}\p{M}\p{N}_]*)(\s*)([<>!=＜＞！＝][=＝]?|[≤≥≠])(\s*)(.+)$/u;
const SYMBOLS: Record<string, string> = { "≤": "<=", "≥": ">=", "≠": "!=" };
const QUOTED = /^(?:"([^"\\]*)"|'([^'\\]*)'|“([^”]*)”)$/;
const WORD = /^[\p{L}\p{M}\p{N}_.:/@+~-]+$/u;
const DATE = /^\d{4}-\d\d-\d\d/;

type Ordered = string | number | bigint;

const ORDERINGS: Record<string, (a: Ordered, b: Ordered) => boolean> = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

function comparison(name: string, operator: string, text: string, quoted: boolean): Constraint {
  const typed = quoted ? undefined : (numberIn(text) ?? convert(text, true));
  const order = ORDERINGS[operator];
  const holds = (facts: Facts): boolean => {
    let value = facts.typed(name);
    if (value === undefined) {
      const attribute = facts.attribute(name);
      value = attribute === undefined ? undefined : convert(attribute, typed);
    }
    if (value === undefined || typeof value === "object") return false;
    if (!order) return (typeof value === "string" ? value === text : isSame(value, typed)) !== (operator === "!=");
    if (isNumeric(typed)) return isNumeric(value) && order(value, typed);
    return typeof value === "string" && order(value, text);
  };
  return { names: [name], holds };
}

function parseShorthand(text: string): Constraint | undefined {
  const [, name, before, symbol, after, value] = SHORTHAND.exec(text) ?? [];
  if (!name || !symbol || !value) return undefined;
  const operator = SYMBOLS[symbol] ?? symbol.normalize("NFKC");
  if (operator === "!") return undefined;
  const quoted = QUOTED.exec(value);
  if (quoted) return comparison(name, operator, quoted[1] ?? quoted[2] ?? quoted[3] ?? "", true);
  const isLiteral = numberIn(value) !== undefined || (DATE.test(value) && WORD.test(value));
  // `a != b` is CEL and compares two fields. `language!=en`, with no spaces, compares with a word.
  const isWord =
    operator === "=" ? !/[=<>&|"]/.test(value) : !(operator in ORDERINGS || before || after) && WORD.test(value);
  return isLiteral || isWord ? comparison(name, operator, value, false) : undefined;
}

/** For each variable, a function that gives a value of the type that the variable is compared with. */
function findModels(node: ASTNode, models: Map<string, (facts: Facts) => unknown>): void {
  const children = childrenOf(node);
  for (const [at, child] of children.entries()) {
    findModels(child, models);
    if (child.op !== "id" || models.has(child.args)) continue;
    let other = children[1 - at];
    if (node.op === "in" && other?.op === "list") other = other.args[0];
    if (["&&", "||", "!_"].includes(node.op) || (node.op === "?:" && at === 0)) models.set(child.args, () => true);
    else if (["-", "*", "/", "%", "-_"].includes(node.op)) models.set(child.args, () => 0);
    else if (node.op === "rcall" || node.op === "call") models.set(child.args, () => "");
    else if (other?.op === "value") models.set(child.args, () => other.args);
    else if (other?.op === "id") models.set(child.args, (facts) => [facts.typed(other.args)].flat()[0]);
  }
}

function parseCel(text: string): Constraint {
  const what = `The constraint "${text.slice(0, 200)}", which is neither like language=zh nor like text_length<=3000, was read as CEL and`;
  const expression = compileCel(text, what);
  const models = new Map<string, (facts: Facts) => unknown>();
  findModels(expression.ast, models);
  const read = (facts: Facts, name: string): unknown => {
    const typed = facts.typed(name);
    const attribute = facts.attribute(name);
    if (typed !== undefined || attribute === undefined) return typed;
    const model = models.get(name)?.(facts);
    if (model !== undefined) return convert(attribute, model);
    return convert(attribute, 0) ?? convert(attribute, true) ?? attribute;
  };
  const holds = (facts: Facts): boolean => {
    const variables: Record<string, unknown> = Object.create(null);
    for (const name of expression.names) variables[name] = read(facts, name);
    try {
      return expression.evaluate(variables) === true;
    } catch {
      return false;
    }
  };
  return { names: expression.names, holds };
}

const compiled = new LRUCache<string, Constraint>({
  maxSize: 4_000_000,
  sizeCalculation: (_, text) => text.length + 200,
});

/** Throws INVALID_INPUT if `text` is neither shorthand nor CEL of bounded cost. */
export function compileConstraint(text: string): Constraint {
  let constraint = compiled.get(text);
  if (!constraint) {
    if (text.trim() === "") throw new ReachError("INVALID_INPUT", "A constraint is empty. Write one like language=zh.");
    constraint = parseShorthand(text.trim()) ?? parseCel(text.trim());
    compiled.set(text, constraint);
  }
  return constraint;
}

export function checkConstraint(text: string): void {
  compileConstraint(text);
}
