import { useState } from "react";
import type { VersionShare } from "../../../protocol/admin/controls.js";
import { fetchJson, path } from "../../api/client.js";
import { useLive } from "../../api/queries.js";
import { t } from "../../text/translate.js";
import { Action, useChange } from "../../ui/action.js";
import { Meter } from "../../ui/layout.js";
import { Loaded } from "../../ui/states.js";
import { Table } from "../../ui/table.js";

export function Weights({ service }: { service: string }) {
  const route = path`weights/${service}`;
  const query = useLive<{ versions: VersionShare[] }>(route);
  // Only what was typed is sent, so the other versions keep following their manifests.
  const [typed, setTyped] = useState(new Map<string, string>());
  const put = (body: object) => fetchJson(route, { method: "PUT", body: JSON.stringify(body) });
  const save = useChange(
    () => put({ weights: Object.fromEntries([...typed].map(([version, text]) => [version, Number(text)])) }),
    t("Weights saved"),
  );
  const weightField = ({ version, weight }: VersionShare) => (
    <input
      type="number"
      min={0}
      max={1_000_000}
      step="any"
      required
      aria-label={t("Weight of {version}", { version })}
      value={typed.get(version) ?? weight}
      onChange={({ target }) => setTyped(new Map(typed).set(version, target.value))}
    />
  );
  return (
    <Loaded query={query}>
      {({ versions }) => (
        <form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            save.mutate(undefined, { onSuccess: () => setTyped(new Map()) });
          }}
        >
          <Table
            rows={versions}
            keyOf={({ version }) => version}
            columns={[
              { name: t("Version"), cell: ({ version }) => version },
              { name: t("Agents"), cell: ({ instances }) => instances },
              { name: t("Weight"), cell: weightField },
              { name: t("Share"), cell: ({ percent }) => <Meter share={percent / 100} label={`${percent}%`} /> },
            ]}
          />
          <div className="row">
            <button type="submit" className="primary" disabled={typed.size === 0 || save.isPending}>
              {t("Save weights")}
            </button>
            {versions.some(({ source }) => source === "operator") && (
              <Action run={() => put({ reset: true })} done={t("Weights saved")}>
                {t("Use the manifests' weights")}
              </Action>
            )}
          </div>
        </form>
      )}
    </Loaded>
  );
}
