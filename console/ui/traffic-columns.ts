import type { Traffic } from "../../protocol/reports.js";
import { duration, errorShare, rate } from "../text/format.js";
import { t } from "../text/translate.js";
import type { Column } from "./table.js";

export const trafficColumns = <Row>(trafficOf: (row: Row) => Traffic | undefined, minor = false): Column<Row>[] => [
  { name: t("Rate"), numeric: true, cell: (row) => rate(trafficOf(row)?.rate) },
  { name: t("Errors"), numeric: true, minor, cell: (row) => errorShare(trafficOf(row)) },
  { name: "p95", numeric: true, minor, cell: (row) => duration(trafficOf(row)?.p95_ms) },
];
