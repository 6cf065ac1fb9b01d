import type { MouseEvent, ReactNode } from "react";
import { go, linkWith, useRoute } from "../state/route.js";
import { count } from "../text/format.js";
import { t } from "../text/translate.js";
import { useSteadyRows } from "./steady-rows.js";

export const PAGE_SIZE = 50;

export interface Column<Row> {
  name: string;
  cell: (row: Row) => ReactNode;
  numeric?: boolean;
  /** Left out where there is little room. */
  minor?: boolean;
}

interface TableProps<Row> {
  rows: Row[];
  columns: Column<Row>[];
  keyOf: (row: Row) => string;
  /** Makes the first cell a link, which a click anywhere in the row follows. */
  linkOf?: (row: Row) => string;
  selected?: string;
}

const classOf = ({ numeric, minor }: Pick<Column<unknown>, "numeric" | "minor">) =>
  `${numeric ? "numeric" : ""} ${minor ? "minor" : ""}`;

export function Table<Row>({ rows, columns, keyOf, linkOf, selected }: TableProps<Row>) {
  const { shown, hold } = useSteadyRows(rows, keyOf);
  const follow = (row: Row, { target }: MouseEvent) => {
    const isControl = target instanceof Element && target.closest("a, button, input, dialog");
    if (linkOf && !isControl && getSelection()?.isCollapsed) go(linkOf(row));
  };
  return (
    <div className="table">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.name} scope="col" className={classOf(column)}>
                {column.name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody onPointerMove={linkOf && hold}>
          {shown.map((row) => (
            <tr
              key={keyOf(row)}
              className={linkOf && "linked"}
              aria-current={keyOf(row) === selected}
              onClick={(event) => follow(row, event)}
            >
              {columns.map((column, at) => (
                <td key={column.name} className={classOf(column)}>
                  {at === 0 && linkOf ? <a href={linkOf(row)}>{column.cell(row)}</a> : column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function PageLink({ href, children }: { href: string | false | undefined; children: string }) {
  return href ? (
    <a className="button" href={href} onClick={() => scrollTo(0, 0)}>
      {children}
    </a>
  ) : (
    <button type="button" disabled>
      {children}
    </button>
  );
}

/** A table of rows that are all in hand, one page at a time. */
export function PagedTable<Row>({ rows, ...table }: TableProps<Row>) {
  const last = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
  const page = Math.min(last, Math.max(1, Math.floor(Number(useRoute().params.page)) || 1));
  const from = (page - 1) * PAGE_SIZE;
  const shown = rows.slice(from, from + PAGE_SIZE);
  return (
    <>
      <Table rows={shown} {...table} />
      {last > 1 && (
        <footer className="pager">
          <span className="muted">
            {t("{from}–{to} of {total}", { from: from + 1, to: from + shown.length, total: count(rows.length) })}
          </span>
          <PageLink href={page > 1 && linkWith({ page: page - 1 })}>{t("Previous")}</PageLink>
          <PageLink href={page < last && linkWith({ page: page + 1 })}>{t("Next")}</PageLink>
        </footer>
      )}
    </>
  );
}

/** Pages through a list that the API gives newest first. */
export function CursorPager({ next }: { next: string | undefined }) {
  const { before } = useRoute().params;
  if (!before && !next) return null;
  return (
    <footer className="pager">
      <PageLink href={before && linkWith({ before: undefined })}>{t("Newest")}</PageLink>
      <PageLink href={next && linkWith({ before: next })}>{t("Older")}</PageLink>
    </footer>
  );
}
