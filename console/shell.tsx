import { type ReactNode, useEffect, useRef } from "react";
import type { Overview } from "../protocol/reports.js";
import { isLost, problemOf } from "./api/client.js";
import { paceFor, useLive } from "./api/queries.js";
import { AgentsPage } from "./pages/agents/list.js";
import { CapabilitiesPage } from "./pages/capabilities.js";
import { CostsPage } from "./pages/costs.js";
import { OverviewPage } from "./pages/overview/page.js";
import { PlaygroundPage } from "./pages/playground/page.js";
import { SchedulesPage } from "./pages/schedules.js";
import { TasksPage } from "./pages/tasks/list.js";
import { TracesPage } from "./pages/traces/list.js";
import { WorkflowsPage } from "./pages/workflows/page.js";
import { dismiss, notices } from "./state/notices.js";
import { token } from "./state/preferences.js";
import { go, linkTo, useRoute } from "./state/route.js";
import { useStore } from "./state/store.js";
import { clock } from "./text/format.js";
import { type Phrase, t } from "./text/translate.js";
import type { Tone } from "./ui/badge.js";
import { Icon, type IconName } from "./ui/icon.js";
import { Empty } from "./ui/states.js";
import { Switches } from "./ui/switches.js";

const PAGES: { page: IconName; name: Phrase; View: () => ReactNode }[] = [
  { page: "overview", name: "Overview", View: OverviewPage },
  { page: "agents", name: "Agents", View: AgentsPage },
  { page: "capabilities", name: "Capabilities", View: CapabilitiesPage },
  { page: "playground", name: "Playground", View: PlaygroundPage },
  { page: "traces", name: "Traces", View: TracesPage },
  { page: "tasks", name: "Tasks", View: TasksPage },
  { page: "workflows", name: "Workflows", View: WorkflowsPage },
  { page: "schedules", name: "Schedules", View: SchedulesPage },
  { page: "costs", name: "Costs", View: CostsPage },
];

function useStatus(): { tone: Tone; name: string; advice?: string } {
  const { data, error, dataUpdatedAt } = useLive<Overview>(
    "overview",
    { window: "1m" },
    { every: (last) => paceFor(last?.agents), patience: 10_000 },
  );
  const code = error && problemOf(error).code;
  if (useStore(isLost) || code === "TIMEOUT") {
    const advice = t("The gateway has not answered since {time}, so what you see may be out of date. Trying again…", {
      time: clock(dataUpdatedAt || performance.timeOrigin),
    });
    return { tone: "bad", name: t("Disconnected"), advice };
  }
  if (data?.broker_up === false || code === "BROKER_UNAVAILABLE") {
    return {
      tone: "bad",
      name: t("Broker down"),
      advice: t("The gateway cannot reach NATS. No work moves until it is back."),
    };
  }
  if (data?.registry_up === false) {
    return {
      tone: "warn",
      name: t("Registry down"),
      advice: t("Calls, tasks and workflows keep flowing. Weights and drains cannot be changed until it is back."),
    };
  }
  return data ? { tone: "good", name: t("Live") } : { tone: "quiet", name: t("Connecting…") };
}

/** Opens a trace from anywhere. The key / leads here. */
function FindTrace() {
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent) => {
      if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
      event.preventDefault();
      field.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  return (
    <form className="find" action={(form) => go(linkTo("traces", { id: String(form.get("id")).trim() }))}>
      <input
        ref={field}
        name="id"
        required
        autoComplete="off"
        aria-label={t("Find by id")}
        placeholder={t("Find by id")}
        title={t("A trace id, a task id, a request_id or an idempotency key")}
      />
      <kbd>/</kbd>
    </form>
  );
}

function Notices() {
  return (
    <div className="notices" role="status">
      {useStore(notices).map(({ id, tone, text }) => (
        <div key={id} className={`notice ${tone}`}>
          <span>{text}</span>
          <button type="button" className="plain" aria-label={t("Close")} onClick={() => dismiss(id)}>
            <Icon name="close" />
          </button>
        </div>
      ))}
    </div>
  );
}

export function Shell() {
  const route = useRoute();
  const current = PAGES.find(({ page }) => page === route.page);
  const status = useStatus();
  const main = useRef<HTMLElement>(null);
  const title = current ? `${t(current.name)} · Agent-Reach` : "Agent-Reach";
  useEffect(() => {
    document.title = title;
    scrollTo(0, 0);
  }, [title]);
  return (
    <div className="shell">
      <button type="button" className="skip" onClick={() => main.current?.focus()}>
        {t("Skip to content")}
      </button>
      <header className="sidebar">
        <a className="brand" href={linkTo("overview")}>
          <img src="logo.svg" alt="" /> Agent-Reach
        </a>
        <FindTrace />
        <nav aria-label={t("Pages")}>
          {PAGES.map(({ page, name }) => (
            <a key={page} href={linkTo(page)} aria-current={page === route.page && "page"}>
              <Icon name={page} /> {t(name)}
            </a>
          ))}
        </nav>
        <span className={`badge ${status.tone}`}>{status.name}</span>
        <div className="row">
          <Switches />
          <button
            type="button"
            className="plain"
            aria-label={t("Sign out")}
            title={t("Sign out")}
            onClick={() => token.set("")}
          >
            <Icon name="leave" />
          </button>
        </div>
      </header>
      <main ref={main} tabIndex={-1} className={status.tone === "bad" ? "stale" : undefined}>
        {status.advice && (
          <div className={`banner ${status.tone}`} role="alert">
            <Icon name="warning" /> <strong>{status.name}</strong> <span>{status.advice}</span>
          </div>
        )}
        {current ? (
          <current.View />
        ) : (
          <Empty icon="warning" title={t("There is no such page")}>
            <a href={linkTo("overview")}>{t("Overview")}</a>
          </Empty>
        )}
      </main>
      <Notices />
    </div>
  );
}
