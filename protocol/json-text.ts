// Reading JSON text without building its values. On a long text a parser in JavaScript is ten times slower than the native one.

const [QUOTE, PLUS, MINUS, DOT, ZERO, NINE, CAPITAL_E, BACKSLASH, SMALL_E] = [34, 43, 45, 46, 48, 57, 69, 92, 101];
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [91, 93, 123, 125];

/** The place of the quote that ends the string that opens at `open`, or the text's length if none does. */
export function endOfString(text: string, open: number): number {
  for (let at = text.indexOf('"', open + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((at - before) % 2 === 1) return at;
  }
  return text.length;
}

const isDigit = (code: number): boolean => code >= ZERO && code <= NINE;
const isInNumber = (code: number): boolean =>
  isDigit(code) || code === DOT || code === SMALL_E || code === CAPITAL_E || code === MINUS || code === PLUS;

/** Replaces each number for which `replace` gives a text. */
export function replaceNumbers(text: string, replace: (number: string) => string | undefined): string {
  let replaced = "";
  let copied = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = endOfString(text, at);
    else if (code === MINUS || isDigit(code)) {
      const start = at;
      while (at + 1 < text.length && isInNumber(text.charCodeAt(at + 1))) at++;
      const replacement = replace(text.slice(start, at + 1));
      if (replacement === undefined) continue;
      replaced += text.slice(copied, start) + replacement;
      copied = at + 1;
    }
  }
  return replaced + text.slice(copied);
}

export function nestsDeeperThan(text: string, limit: number): boolean {
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = endOfString(text, at);
    else if (code === CLOSE_LIST || code === CLOSE_OBJECT) depth--;
    else if ((code === OPEN_LIST || code === OPEN_OBJECT) && ++depth > limit) return true;
  }
  return false;
}
