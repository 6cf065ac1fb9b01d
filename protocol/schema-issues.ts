// A schema's complaints, in words for someone who writes a file by hand.
import { distance } from "fastest-levenshtein";
import { z } from "zod";

export const MAX_PROBLEMS_SHOWN = 10;

/** Replaces a failed union by the issues of its one branch that has the value's type, where there is one. */
export function flatten(issues: readonly z.core.$ZodIssue[], above: readonly PropertyKey[] = []): z.core.$ZodIssue[] {
  return issues.flatMap((issue) => {
    const path = [...above, ...issue.path];
    const fits = (branch: z.core.$ZodIssue[]) =>
      !branch.some((inner) => inner.path.length === 0 && ["invalid_type", "invalid_value"].includes(inner.code));
    const [only, second] = issue.code === "invalid_union" ? issue.errors.filter(fits) : [];
    return only && !second ? flatten(only, path) : [{ ...issue, path }];
  });
}

const KINDS: Record<string, string> = {
  object: "a set of `key: value` lines",
  record: "a set of `key: value` lines",
  array: "a list, such as [a, b]",
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
};

export function explainIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type") {
    const kind = KINDS[issue.expected] ?? issue.expected;
    return issue.input === undefined || issue.input === null ? `is missing. It must be ${kind}` : `must be ${kind}`;
  }
  if (issue.code !== "unrecognized_keys" || !(issue.inst instanceof z.ZodObject)) return undefined;
  const known = Object.keys(issue.inst.shape);
  return issue.keys
    .slice(0, MAX_PROBLEMS_SHOWN)
    .map((key) => {
      const meant = nearestKey(key, known);
      return `"${key}" is not a known key. ${meant ? `Did you mean "${meant}"?` : `The keys are ${known.join(", ")}.`}`;
    })
    .join(" ");
}

function nearestKey(key: string, known: string[]): string | undefined {
  const typed = key.slice(0, 64).toLowerCase();
  const [best] = known.map((name) => ({ name, edits: distance(typed, name) })).sort((a, b) => a.edits - b.edits);
  return best && best.edits <= Math.max(2, typed.length / 3) ? best.name : undefined;
}
