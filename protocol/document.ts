import * as YAML from "yaml";
import { z } from "zod";
import { messageOf, ReachError } from "./errors.js";
import { MAX_NESTING } from "./payload.js";
import { explainIssue, flatten, MAX_PROBLEMS_SHOWN } from "./schema-issues.js";

export const MAX_DOCUMENT_BYTES = 1024 * 1024;
const MAX_ALIAS_COUNT = 1000;

/** The parser's own words for these point at the wrong cause. They are looked for only in text that it refused. */
const PASTE_MISTAKES = [
  [/^```/m, "This is a Markdown code fence. Remove the ``` lines."],
  [/^[ \t]*\/[/*]/m, "A comment must start with #. Change it, or remove it."],
  [/^[ -]*(?:\w+:)?[\u00a0\u3000]/m, "This line has a no-break or full-width space. Type an ordinary one."],
  [/^[ -]*\w+：/m, "This line has a full-width colon. Type : and a space."],
] as const;

export type Path = readonly PropertyKey[];

export interface Problem {
  path: Path;
  message: string;
}

/** YAML or JSON that passed its schema. Later checks can still point at a place in it. */
export interface ParsedDocument<T> {
  value: T;
  /** The document before the schema's defaults and conversions. */
  written: unknown;
  /** Where `path` is written, or else the nearest place above it. Both count from 1. */
  locate(path: Path): { line: number; column: number };
  /** An INVALID_INPUT error that gives each problem with its line and column. */
  refuse(problems: Problem[]): ReachError;
}

export const documentTooLarge = (name: string): ReachError =>
  new ReachError("PAYLOAD_TOO_LARGE", `${name} is over the limit of 1 MiB. Split it, or move data out of it.`);

/** Parses YAML or JSON. Integers that a double cannot hold become BigInts. `name` is the file's, for errors. */
export function parseDocument<T>(schema: z.ZodType<T>, text: string, name: string): ParsedDocument<T> {
  if (Buffer.byteLength(text) > MAX_DOCUMENT_BYTES) throw documentTooLarge(name);
  const lineCounter = new YAML.LineCounter();
  const source = text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  // The library's own check for repeated keys takes quadratic time.
  const options = { lineCounter, intAsBigInt: true, merge: true, uniqueKeys: false, prettyErrors: false };
  // Sets, bytes and dates have no JSON form, so their tags are unknown here, whichever YAML version is declared.
  const jsonOnly = { schema: "core", resolveKnownTags: false };
  const [tree, ...others] = YAML.parseAllDocuments(source, { ...options, ...jsonOnly }).filter(
    (each) => !isBlank(each),
  );
  if (!tree) throw new ReachError("INVALID_INPUT", `${name} is empty. Write YAML or JSON in it.`);

  const failAt = (offset: number, message: string): never => {
    const { line, col } = lineCounter.linePos(offset);
    throw new ReachError("INVALID_INPUT", `${name}:${line}:${col}: ${message}`);
  };
  const [flaw] = [...tree.errors, ...tree.warnings];
  if (flaw) {
    for (const [pattern, message] of PASTE_MISTAKES) {
      const at = source.search(pattern);
      if (at >= 0) failAt(at, message);
    }
    failAt(flaw.pos[0], `This is not valid YAML or JSON: ${flaw.message}.`);
  }
  if (others[0]) failAt(others[0].range[0], "A second document starts here. Keep one in each file.");
  normalize(tree, failAt);

  const locate = (path: Path) => {
    const { line, col } = lineCounter.linePos(find(tree, path).offset);
    return { line, column: col };
  };
  const refuse = (problems: Problem[]) => {
    const lines = problems.slice(0, MAX_PROBLEMS_SHOWN).map(({ path, message }) => {
      const { line, column } = locate(path);
      return `${name}:${line}:${column}: ${path.length > 0 ? `${z.core.toDotPath(path)}: ` : ""}${message}`;
    });
    if (problems.length > lines.length) lines.push(`… and ${problems.length - lines.length} more.`);
    return new ReachError("INVALID_INPUT", lines.join("\n"));
  };
  let written: unknown;
  const check = () => {
    try {
      written = tree.toJS({ maxAliasCount: MAX_ALIAS_COUNT });
    } catch (error) {
      failAt(0, `Its aliases cannot be expanded: ${messageOf(error)}. Write the values out.`);
    }
    return schema.safeParse(written, { error: explainIssue });
  };

  let parsed = check();
  if (parsed.error && keepAsText(tree, flatten(parsed.error.issues))) parsed = check();
  if (parsed.success) return { value: parsed.data, written, locate, refuse };
  throw refuse(
    flatten(parsed.error.issues).map((issue) => ({
      path: issue.code === "unrecognized_keys" ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path,
      message: issue.message,
    })),
  );
}

const isBlank = ({ contents, errors }: YAML.Document): boolean =>
  errors.length === 0 && (contents === null || (YAML.isScalar(contents) && contents.source === ""));

const offsetOf = (node: unknown): number | undefined => (YAML.isNode(node) ? node.range?.[0] : undefined);
const keyOf = ({ key }: YAML.Pair): string => (YAML.isScalar(key) ? (key.source ?? String(key.value)) : String(key));

/** Leaves only what JSON can hold, and refuses what would be read as something that its author did not mean. */
function normalize(tree: YAML.Document, failAt: (offset: number, message: string) => never): void {
  YAML.visit(tree, (role, node, above) => {
    const fail = (message: string, at = node) => failAt(offsetOf(at) ?? 0, message);
    if (above.length > 2 * MAX_NESTING) fail(`This nests more than ${MAX_NESTING} levels deep. Flatten it.`);
    if (role === "key" && YAML.isCollection(node)) fail("A key must be text. Put quotes around a value with { or [.");
    if (YAML.isAlias(node) && above.some((parent) => YAML.isCollection(parent) && parent.anchor === node.source)) {
      fail(`The alias *${node.source} is inside its own anchor. Write the value out.`);
    }
    if (YAML.isMap(node)) {
      const seen = new Set<string>();
      for (const pair of node.items) {
        if (seen.has(keyOf(pair))) fail(`The key "${keyOf(pair)}" appears twice. Remove one.`, pair.key);
        seen.add(keyOf(pair));
      }
    }
    if (!YAML.isScalar(node) || (typeof node.value !== "bigint" && typeof node.value !== "number")) return;
    // Keys, and codes such as 007, are names: as numbers they would lose digits.
    if (role === "key" || /^0\d+$/.test(node.source ?? "")) node.value = node.source;
    else if (Number.isSafeInteger(Number(node.value))) node.value = Number(node.value);
    else if (typeof node.value === "number" && !Number.isFinite(node.value)) {
      fail(`${node.source} is not a number that JSON can hold. If it is text, put it in quotes.`);
    }
  });
}

/** The deepest node on `path`, and where its key or item starts. */
function find(tree: YAML.Document, path: Path): { node: unknown; offset: number } {
  let node: unknown = tree.contents;
  let offset = offsetOf(node) ?? 0;
  for (const step of path) {
    if (YAML.isAlias(node)) node = node.resolve(tree);
    const pair = YAML.isMap(node) ? node.items.find((item) => keyOf(item) === String(step)) : undefined;
    const next = YAML.isSeq(node) ? node.items[Number(step)] : pair?.value;
    if (next === undefined) break;
    offset = offsetOf(pair?.key ?? next) ?? offset;
    node = next;
  }
  return { node, offset };
}

/** Where the schema wants text, `version: 1.10` means "1.10". Returns whether anything changed. */
function keepAsText(tree: YAML.Document, issues: z.core.$ZodIssue[]): boolean {
  let changed = false;
  for (const issue of issues.slice(0, 1000)) {
    if (issue.code !== "invalid_type" || issue.expected !== "string") continue;
    const { node } = find(tree, issue.path);
    if (!YAML.isScalar(node) || node.value === null || typeof node.value === "string") continue;
    node.value = node.source;
    changed = true;
  }
  return changed;
}
