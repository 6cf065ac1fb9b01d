import { stringify } from "csv-stringify/sync";

export type Cell = string | number | bigint | boolean | null | undefined;

/** A spreadsheet shows every text cell as it is: none runs as a formula, and the BOM marks the file as UTF-8. */
export const formatCsv = (header: string[], rows: Cell[][]): string =>
  stringify([header, ...rows], { bom: true, escape_formulas: true, cast: { boolean: String } });
