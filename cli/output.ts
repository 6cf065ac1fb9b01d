import stringWidth from "string-width";
import { type Cell, formatCsv } from "../protocol/csv.js";
import { stringifyJson } from "../protocol/json.js";
import type { Usage } from "../protocol/usage.js";
import { plain } from "./print-error.js";

export { type Cell, plain };

/** For JSON or quoted YAML: escapes those of the same characters that their writers leave as they are. */
export const escapeControls = (text: string): string =>
  text.replace(
    /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** A measured time, as people read it. */
export function formatElapsed(ms: number): string {
  if (ms < 1000) return `${Number(ms.toFixed(ms < 10 ? 2 : 0))}ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(1))}s`;
  return ms < 7_200_000 ? `${Number((ms / 60_000).toFixed(1))}m` : `${Number((ms / 3_600_000).toFixed(1))}h`;
}

export const formatUsage = (usage: Usage = {}): string =>
  Object.entries(usage)
    .map(([unit, amount]) => `${amount} ${unit}`)
    .join(", ");

export function formatTable(header: string[], rows: Cell[][]): string {
  const lines = [header, ...rows].map((row) =>
    header.map((_, column) => {
      const text = plain(String(row[column] ?? "-"));
      return { text, width: stringWidth(text) };
    }),
  );
  const widths = header.map((_, column) => lines.reduce((most, line) => Math.max(most, line[column]?.width ?? 0), 0));
  const padded = lines.map((line) => line.map((cell, at) => cell.text + " ".repeat((widths[at] ?? 0) - cell.width)));
  return padded.map((line) => line.join("  ").trimEnd()).join("\n");
}

export const printTable = (header: string[], rows: Cell[][]): void => console.log(formatTable(header, rows));

export const printCsv = (header: string[], rows: Cell[][]): void => void process.stdout.write(formatCsv(header, rows));

export const printJson = (value: unknown): void => console.log(escapeControls(stringifyJson(value, 2)));
