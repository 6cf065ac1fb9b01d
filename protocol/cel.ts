// The CEL library limits only what it parses. What an expression may cost when it runs is limited here.
import { createRequire } from "node:module";
import type { ASTNode, Environment } from "@marcbachmann/cel-js";
import { messageOf, ReachError } from "./errors.js";

const MAX_LENGTH = 4096;
const LOOPS = new Set(["all", "exists", "exists_one", "map", "filter"]);
/** Each `map` can multiply the size of what the one before it made. */
const MAX_CHAINED_MAPS = 2;
/** A loop whose body reads no more than this from outside takes linear time, and is never refused. */
const SMALL = 64;
const MAX_STEPS = 2_000_000;
const TYPE_NAMES = new Set(["type", "list", "map", "string", "bytes", "bool", "int", "uint", "double"]);
const RENAMED = "_field_";

export interface Expression {
  readonly ast: ASTNode;
  /** The variables that it reads. */
  readonly names: readonly string[];
  /** Integers come out as BigInts. Throws INVALID_INPUT for a missing value, a wrong type or too much work. */
  evaluate(variables: Record<string, unknown>): unknown;
}

type Path = string[];

let environment: Environment | undefined;

function createEnvironment(): Environment {
  // Loaded on first use: most sidecars never meet an expression.
  const cel: typeof import("@marcbachmann/cel-js") = createRequire(import.meta.url)("@marcbachmann/cel-js");
  const created = new cel.Environment({
    unlistedVariablesAreDyn: true,
    homogeneousAggregateLiterals: false,
    enableOptionalTypes: true,
    limits: { maxAstNodes: 1000, maxDepth: 48, maxListElements: 500, maxMapEntries: 200, maxCallArguments: 8 },
  });
  // JSON has one kind of number, so `count + 1` must work whichever kind each side turns out to be.
  for (const [operator, apply] of Object.entries(ARITHMETIC)) {
    const mixed = (left: number | bigint, right: number | bigint) =>
      needsBigInt(left, right) ? apply(BigInt(left), BigInt(right)) : apply(Number(left), Number(right));
    created
      .registerOperator(`double ${operator} int: dyn`, mixed)
      .registerOperator(`int ${operator} double: dyn`, mixed);
  }
  return created.registerOperator("double % double", ARITHMETIC["%"]);
}

const ARITHMETIC = {
  "+": (a, b) => (a as number) + (b as number),
  "-": (a, b) => (a as number) - (b as number),
  "*": (a, b) => (a as number) * (b as number),
  "/": (a, b) => (a as number) / (b as number),
  "%": (a, b) => (a as number) % (b as number),
} satisfies Record<string, (a: number | bigint, b: number | bigint) => number | bigint>;

function needsBigInt(...operands: (number | bigint)[]): boolean {
  const numbers = operands.map(Number);
  return numbers.every(Number.isInteger) && !numbers.every(Number.isSafeInteger);
}

export function childrenOf(node: ASTNode): ASTNode[] {
  if (node.op === "value" || node.op === "id") return [];
  return ([node.args] as unknown[]).flat(3).filter((part): part is ASTNode => typeof part === "object");
}

/** `a.b["c"]` as its names, if the node is nothing more than that. */
export function pathOf(node: ASTNode): Path | undefined {
  if (node.op === "id") return [node.args];
  let step: unknown;
  if (node.op === "." || node.op === ".?") step = node.args[1];
  else if (node.op === "[]" && node.args[1].op === "value") step = node.args[1].args;
  else return undefined;
  const base = pathOf(node.args[0]);
  return base && [...base, String(step)];
}

/** The values from outside that `node` reads. */
export function pathsIn(node: ASTNode): Path[] {
  const path = pathOf(node);
  if (path) return [path];
  if (node.op !== "rcall" || !LOOPS.has(node.args[0])) return childrenOf(node).flatMap(pathsIn);
  return [...pathsIn(node.args[1]), ...pathsInBody(node.args[2])];
}

function pathsInBody([variable, ...body]: ASTNode[]): Path[] {
  return body.flatMap(pathsIn).filter(([name]) => name !== variable?.args);
}

/** Where fields have the names of CEL's types, in order. They are read as fields, except beside a call of type(). */
function clashesIn(node: ASTNode): { name: string; start: number }[] {
  if (node.op === "id") return TYPE_NAMES.has(node.args) ? [{ name: node.args, start: node.start }] : [];
  const children = childrenOf(node);
  const isTypeTest = children.some((child) => child.op === "call" && child.args[0] === "type");
  return children.filter((child) => !isTypeTest || child.op === "call").flatMap(clashesIn);
}

interface Loop {
  over: Path[];
  reads: Path[];
}

function findLoops(node: ASTNode, inLoop = false, maps = 0): Loop[] {
  if (node.op !== "call" && node.op !== "rcall") return childrenOf(node).flatMap((c) => findLoops(c, inLoop, maps));
  const [name] = node.args;
  if (name === "matches") throw new Error("matches() can run without end. Use startsWith, endsWith or contains");
  if (name === "bind") throw new Error("cel.bind() is not allowed. Write the value out where it is used");
  if (node.op === "call") return node.args[1].flatMap((child) => findLoops(child, inLoop, maps));
  const [, receiver, args] = node.args;
  const isLoop = LOOPS.has(name);
  if (isLoop && inLoop) throw new Error(`${name}() is inside another loop. Use one loop at a time`);
  const chained = maps + Number(name === "map");
  if (chained > MAX_CHAINED_MAPS) throw new Error(`more than ${MAX_CHAINED_MAPS} map() calls are chained. Merge them`);
  const inner = [...findLoops(receiver, inLoop, chained), ...args.flatMap((c) => findLoops(c, inLoop || isLoop))];
  if (!isLoop && name !== "join") return inner;
  return [...inner, { over: pathsIn(receiver), reads: isLoop ? pathsInBody(args) : args.flatMap(pathsIn) }];
}

function sizeOf(value: unknown): number {
  if (typeof value === "string") return 1 + (value.length >> 4);
  if (typeof value !== "object" || value === null) return 1;
  let size = 1;
  for (const item of Object.values(value)) size += sizeOf(item);
  return size;
}

function checkCost(loops: Loop[], variables: Record<string, unknown>): void {
  const follow = (value: unknown, step: string) => (value as Record<string, unknown> | undefined)?.[step];
  const measure = (paths: Path[]) => paths.reduce((sum, path) => sum + sizeOf(path.reduce(follow, variables)), 0);
  for (const { over, reads } of loops) {
    const perItem = measure(reads);
    if (perItem > SMALL && perItem * measure(over) > MAX_STEPS) {
      throw new Error("it reads a large value for each item of a large list. Do that work in an agent");
    }
  }
}

/** Throws INVALID_INPUT if `text` is not CEL or could cost too much. `what` names it in errors. */
export function compileCel(text: string, what = `The expression "${text}"`): Expression {
  const failure = (verb: string, error: unknown) =>
    new ReachError("INVALID_INPUT", `${what} ${verb}: ${messageOf(error).split("\n")[0]}.`);
  try {
    if (text.length > MAX_LENGTH) throw new Error(`it is longer than ${MAX_LENGTH} characters`);
    environment ??= createEnvironment();
    const { ast } = environment.parse(text);
    const loops = findLoops(ast);
    const clashes = clashesIn(ast);
    const source = clashes.reduceRight((rest, { start }) => rest.slice(0, start) + RENAMED + rest.slice(start), text);
    const run = environment.parse(source);
    const { error } = environment.check(source);
    if (error) throw error;
    return {
      ast,
      names: [...new Set(pathsIn(ast).flatMap((path) => path.slice(0, 1)))],
      evaluate(variables) {
        try {
          checkCost(loops, variables);
          if (clashes.length === 0) return run(variables);
          return run({
            ...variables,
            ...Object.fromEntries(clashes.map(({ name }) => [RENAMED + name, variables[name]])),
          });
        } catch (thrown) {
          throw failure("failed", thrown);
        }
      },
    };
  } catch (error) {
    throw failure("cannot be used", error);
  }
}
