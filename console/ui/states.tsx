import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { type Problem, problemOf } from "../api/client.js";
import { t } from "../text/translate.js";
import { Icon, type IconName } from "./icon.js";
import { Payload } from "./payload.js";

export function Empty({
  icon,
  title,
  command,
  children,
}: {
  icon: IconName;
  title: string;
  command?: string;
  children?: ReactNode;
}) {
  return (
    <div className="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children && <p className="muted">{children}</p>}
      {command && <Payload text={command} />}
    </div>
  );
}

export function NoMatch({ icon, page }: { icon: IconName; page: string }) {
  return (
    <Empty icon={icon} title={t("Nothing matches these filters")}>
      <a href={page}>{t("Clear the filters")}</a>
    </Empty>
  );
}

export function ProblemBox({ problem }: { problem: Problem }) {
  return (
    <div className="callout bad">
      <code>{problem.code}</code>
      <span>{problem.detail}</span>
    </div>
  );
}

/** Shows a query's data. The last answer stays through a failure, under the reason why it is no longer fresh. */
export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  const problem = query.error ? problemOf(query.error) : undefined;
  const isLost = problem?.code === "DISCONNECTED";
  if (query.data === undefined && isLost) {
    return (
      <Empty icon="warning" title={t("The gateway does not answer.")}>
        {t("This page fills in by itself once it is back.")}
      </Empty>
    );
  }
  return (
    <>
      {problem && !isLost && <ProblemBox problem={problem} />}
      {query.data !== undefined && children(query.data)}
      {query.data === undefined && !problem && <p className="loading muted">{t("Loading…")}</p>}
    </>
  );
}
