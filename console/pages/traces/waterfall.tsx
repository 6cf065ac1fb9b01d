import { useState } from "react";
import type { Hop, Journey } from "../../../protocol/reports.js";
import { flatten } from "../../api/journey.js";
import { linkWith } from "../../state/route.js";
import { count, duration } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { nameOf, toneOf } from "../../ui/badge.js";
import { Icon } from "../../ui/icon.js";

const ROWS_AT_ONCE = 200;

/** Each attempt is a wait and then a run. A hop that no agent had is one bar. */
function Bars({ hop, total }: { hop: Hop; total: number }) {
  const bar = (key: string, look: string, from: number, ms: number, name: string) => (
    <i
      key={key}
      className={`bar ${look}`}
      title={`${name} ${duration(ms)}`}
      style={{ left: `${(100 * from) / total}%`, width: `${(100 * ms) / total}%` }}
    />
  );
  const tried = hop.attempts.length > 0;
  const look = tried || hop.kind !== "run" ? "waited" : toneOf(hop.state);
  return [
    bar("whole", look, hop.start_ms, hop.end_ms - hop.start_ms, tried ? t("Duration") : nameOf(hop.state)),
    ...hop.attempts.map(({ start_ms, queue_ms, run_ms, outcome }, at) =>
      bar(String(at), toneOf(outcome), start_ms + queue_ms, run_ms, nameOf(outcome)),
    ),
  ];
}

export function Waterfall({ journey, selected }: { journey: Journey; selected: string | undefined }) {
  const [folded, setFolded] = useState(new Set<string>());
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const all = flatten(journey.hops, folded);
  // The hop that explains the trace is never hidden behind "Show more".
  const rows = all.filter(({ hop }, at) => at < limit || hop.id === selected || hop.id === journey.diagnosis?.hop);
  const total = all.reduce((end, { hop }) => Math.max(end, hop.end_ms), 1);
  const toggle = (id: string) =>
    setFolded(new Set(folded.has(id) ? [...folded].filter((each) => each !== id) : [...folded, id]));
  return (
    <div className="waterfall">
      <div className="hop scale muted">
        <span>{t("Hop")}</span>
        <span className="ticks">
          {[0, 0.5, 1].map((share) => (
            <span key={share}>{duration(total * share)}</span>
          ))}
        </span>
      </div>
      <ol aria-label={t("Hops")}>
        {rows.map(({ hop, depth }) => (
          <li key={hop.id} className="hop" aria-current={hop.id === selected}>
            <span className="hop-name" style={{ paddingLeft: Math.min(depth, 8) * 16 + 24 }}>
              {hop.children.length > 0 && (
                <button
                  type="button"
                  className="plain fold"
                  aria-expanded={!folded.has(hop.id)}
                  aria-label={t("Nested work")}
                  onClick={() => toggle(hop.id)}
                >
                  <Icon name="chevron" />
                </button>
              )}
              <a href={linkWith({ hop: hop.id })}>
                <strong>{hop.step ? `${hop.step} · ${hop.capability}` : hop.capability}</strong>
                <small className="muted">
                  <span className={`${toneOf(hop.state)} toned`}>{nameOf(hop.state)}</span> · {hop.agent ?? t(hop.kind)}
                </small>
              </a>
            </span>
            <span className="track">
              <Bars hop={hop} total={total} />
            </span>
            <small className="numeric">{duration(hop.end_ms - hop.start_ms)}</small>
          </li>
        ))}
      </ol>
      <footer className="pager">
        <span className="row grow">
          {[
            ["waited", t("Waiting")],
            ...["running", "completed", "failed"].map((state) => [toneOf(state), nameOf(state)]),
          ].map(([look, name]) => (
            <span key={look} className="legend">
              <i className={`swatch ${look}`} /> {name}
            </span>
          ))}
        </span>
        {all.length > rows.length && (
          <button type="button" onClick={() => setLimit(limit + ROWS_AT_ONCE)}>
            {t("Show more ({n} left)", { n: count(all.length - rows.length) })}
          </button>
        )}
      </footer>
    </div>
  );
}
