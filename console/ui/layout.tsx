import { type ReactNode, useEffect, useRef } from "react";
import { go, linkWith } from "../state/route.js";
import { t } from "../text/translate.js";
import { Icon } from "./icon.js";

interface Titled {
  title: ReactNode;
  /** Controls beside the title. */
  tools?: ReactNode;
  children: ReactNode;
}

export function Page({ title, note, tools, panel, children }: Titled & { note?: ReactNode; panel?: ReactNode }) {
  return (
    <div className="page">
      <div className="page-body">
        <header className="page-head">
          <div>
            <h1>{title}</h1>
            {note && <p className="muted">{note}</p>}
          </div>
          <div className="row">{tools}</div>
        </header>
        {children}
      </div>
      {panel}
    </div>
  );
}

export function Card({ title, tools, children, flush }: Partial<Titled> & { flush?: boolean }) {
  return (
    <section className={flush ? "card flush" : "card"}>
      {title && (
        <header>
          <h2>{title}</h2>
          <div className="row">{tools}</div>
        </header>
      )}
      {children}
    </section>
  );
}

/** The details of what the URL's `param` selects. It takes the focus, and gives it back when Escape closes it. */
export function Panel({ title, param, children }: { title: string; param: string; children: ReactNode }) {
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    const opener = document.activeElement;
    const closeOnEscape = ({ key }: KeyboardEvent) => {
      if (key === "Escape" && !document.querySelector("dialog[open]")) go(linkWith({ [param]: undefined }));
    };
    panel.current?.focus({ preventScroll: true });
    addEventListener("keydown", closeOnEscape);
    return () => {
      removeEventListener("keydown", closeOnEscape);
      if (opener instanceof HTMLElement && document.activeElement === document.body) opener.focus();
    };
  }, [param]);
  return (
    <aside className="panel" ref={panel} tabIndex={-1} aria-label={title}>
      <header>
        <h2>{title}</h2>
        <a className="button plain" href={linkWith({ [param]: undefined })} aria-label={t("Close")}>
          <Icon name="close" />
        </a>
      </header>
      {children}
    </aside>
  );
}

export function Section({ title, children }: Titled) {
  return (
    <section className="section">
      <h3>{title}</h3>
      {children}
    </section>
  );
}

/** Names and values. A pair with no value is left out. */
export function Facts({ pairs }: { pairs: [string, ReactNode][] }) {
  return (
    <dl className="facts">
      {pairs
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export function Stat({ name, value, note, bad }: { name: string; value: ReactNode; note?: ReactNode; bad?: boolean }) {
  return (
    <div className="card stat">
      <span className="muted">{name}</span>
      <strong className={bad ? "bad toned" : undefined}>{value}</strong>
      {note && <small className="muted">{note}</small>}
    </div>
  );
}

export function Meter({ share, label }: { share: number; label?: string }) {
  return (
    <span className="metered">
      <span className="meter">
        <span style={{ width: `${Math.min(100, 100 * share || 0)}%` }} />
      </span>
      {label}
    </span>
  );
}
