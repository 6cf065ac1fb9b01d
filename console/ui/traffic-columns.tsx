import type { Traffic } from "../../protocol/reports.js";
import { duration, errorShare, rate } from "../text/format.js";
import { t } from "../text/translate.js";
import type { Column } from "./table.js";

/** Whether the share of errors is high enough to be drawn in red. */
export const isFailing = (traffic: Pick<Traffic, "rate" | "error_rate"> | undefined): boolean =>
  traffic !== undefined && traffic.error_rate > 0.05 * traffic.rate;

export const trafficColumns = <Row,>(trafficOf: (row: Row) => Traffic | undefined, minor = false): Column<Row>[] => [
  { name: t("Rate"), numeric: true, cell: (row) => rate(trafficOf(row)?.rate) },
  {
    name: t("Errors"),
    numeric: true,
    minor,
    cell: (row) => (
      <span className={isFailing(trafficOf(row)) ? "bad toned" : undefined}>{errorShare(trafficOf(row))}</span>
    ),
  },
  { name: "p95", numeric: true, minor, cell: (row) => duration(trafficOf(row)?.p95_ms) },
];
