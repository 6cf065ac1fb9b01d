import { stripVTControlCharacters } from "node:util";

/** Text on one line, without the characters that steer a terminal or reorder what it shows. */
export const plain = (text: string): string =>
  stripVTControlCharacters(text).replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]+/gu, " ");

/** One line on stderr. REACH_DEBUG adds the stack. */
export function printError(error: unknown): void {
  const known = error instanceof Error && error.name === "ReachError" && "code" in error;
  const message = error instanceof Error ? error.message : String(error);
  console.error(plain(`${known && error.code !== "SETUP" ? error.code : "error"}: ${message}`));
  if (process.env.REACH_DEBUG) console.error(error);
}
