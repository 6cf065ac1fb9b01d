import { linkTo } from "../state/route.js";
import { NONE } from "../text/format.js";
import { CopyButton } from "./payload.js";

/** Gateways, operators and plain clients call, but have no page. */
export const isAgent = (id: string): boolean => !/^(?:gateway|operator|client|peer|registry):mesh(?::|$)/.test(id);

export function AgentLink({ id }: { id: string | undefined }) {
  if (id === undefined) return NONE;
  return isAgent(id) ? <a href={linkTo("agents", { id })}>{id}</a> : id;
}

export function Id({ id, href }: { id: string; href?: string }) {
  return (
    <span className="id">
      <code>{href ? <a href={href}>{id}</a> : id}</code>
      <CopyButton text={id} />
    </span>
  );
}

export const TraceId = ({ id }: { id: string }) => <Id id={id} href={linkTo("traces", { id })} />;

export function Tags({ names, shown = 3 }: { names: string[]; shown?: number }) {
  return (
    <span className="tags">
      {names.slice(0, shown).map((name) => (
        <span key={name} className="tag">
          {name}
        </span>
      ))}
      {names.length > shown && <span className="muted">+{names.length - shown}</span>}
    </span>
  );
}
