import { distance } from "fastest-levenshtein";

/** In a shorter tag, one other character makes another word. */
const SHORTEST_WITH_SLIP = 6;
const TWINS_SHOWN = 3;

const squeezed = (tag: string): string => tag.replace(/[\s._\-/:]+/g, "");

/** The same for tags with the same words in another order. Chinese has no spaces, so each character is a word. */
const shuffled = (tag: string): string =>
  (tag.match(/\p{Script=Han}|[^\s._\-/:\p{Script=Han}]+/gu) ?? []).sort().join();

/** Whether two different tags probably mean one thing: other separators, another word order, or one slip. */
export function areNearDuplicates(a: string, b: string): boolean {
  if (a === b || Math.abs(a.length - b.length) > 3) return false;
  if (squeezed(a) === squeezed(b) || shuffled(a) === shuffled(b)) return true;
  const numbered = a.replace(/\d+/g, "") === b.replace(/\d+/g, "");
  return !numbered && Math.min(a.length, b.length) >= SHORTEST_WITH_SLIP && distance(a, b) === 1;
}

/** Up to three of `tags`, the most like `wanted` first. */
export function nearestTags(wanted: string, tags: Iterable<string>): string[] {
  const words = shuffled(wanted);
  const gap = (tag: string) =>
    shuffled(tag) === words ? 0 : distance(wanted, tag) / Math.max(wanted.length, tag.length);
  return Array.from(tags, (tag) => ({ tag, gap: gap(tag) }))
    .sort((a, b) => a.gap - b.gap)
    .slice(0, 3)
    .map(({ tag }) => tag);
}

export const quoted = (names: Iterable<string>): string => Array.from(names, (name) => `"${name}"`).join(", ");

/** Near duplicates share one of these, so that a large dictionary need not be compared pair by pair. */
function keysOf(tag: string): Set<string> {
  const keys = new Set([squeezed(tag), shuffled(tag), tag]);
  if (tag.length >= SHORTEST_WITH_SLIP)
    for (let at = 0; at < tag.length; at++) keys.add(tag.slice(0, at) + tag.slice(at + 1));
  return keys;
}

/** A warning for each of `tags` that is nearly one of `others`. `canonical` tells which are already aliases. */
export function nearDuplicateWarnings(
  tags: string[],
  others: Set<string>,
  canonical: (tag: string) => string,
): string[] {
  if (tags.length === 0) return [];
  const byKey = new Map<string, string[]>();
  for (const other of others) {
    for (const key of keysOf(other)) if (!byKey.get(key)?.push(other)) byKey.set(key, [other]);
  }
  const checked = new Set<string>();
  return tags.flatMap((tag) => {
    checked.add(tag);
    const twins: string[] = [];
    for (const other of new Set([...keysOf(tag)].flatMap((key) => byKey.get(key) ?? []))) {
      if (checked.has(other) || !areNearDuplicates(tag, other) || canonical(tag) === canonical(other)) continue;
      if (twins.push(other) === TWINS_SHOWN) break;
    }
    if (twins.length === 0) return [];
    return `"${tag}" is nearly the same as ${quoted(twins)}. If they mean one thing, make one an alias of the other in the dictionary.`;
  });
}
