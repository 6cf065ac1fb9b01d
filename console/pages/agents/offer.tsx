import type { Capability } from "../../../protocol/card.js";
import { duration } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Payload } from "../../ui/payload.js";

export function Schemas({ input_schema, output_schema, open }: Partial<Capability> & { open?: boolean }) {
  return [[t("Input schema"), input_schema] as const, [t("Output schema"), output_schema] as const].map(
    ([name, schema]) =>
      schema && (
        <details key={name} open={open}>
          <summary>{name}</summary>
          <Payload value={schema} />
        </details>
      ),
  );
}

/** The terms on which an agent offers a capability. */
export function Terms({ offer: { constraints, idempotent, preemptible, timeout_ms } }: { offer: Capability }) {
  const timeout = timeout_ms === "auto" ? t("learned") : duration(timeout_ms);
  return (
    <span className="tags wrap">
      {constraints.map((constraint) => (
        <code key={constraint} className="tag">
          {constraint}
        </code>
      ))}
      {idempotent && <span className="tag">{t("idempotent")}</span>}
      {preemptible && <span className="tag">{t("preemptible")}</span>}
      {timeout_ms !== undefined && <span className="tag">{`${t("Timeout")} ${timeout}`}</span>}
    </span>
  );
}
