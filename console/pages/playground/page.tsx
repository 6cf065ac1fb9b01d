import { type SubmitEvent, useId, useState } from "react";
import { useCapabilities } from "../../api/capabilities.js";
import { findHop, useJourney } from "../../api/journey.js";
import { pretty } from "../../api/json.js";
import { setFilter, useRoute } from "../../state/route.js";
import { t } from "../../text/translate.js";
import { type Options, SelectFilter, Tabs } from "../../ui/filters.js";
import { JsonField } from "../../ui/json-field.js";
import { Card, Page } from "../../ui/layout.js";
import { exampleOf } from "./example.js";
import { useExchange } from "./exchange.js";
import { Reasons } from "./reasons.js";
import { Response } from "./response.js";

const PROFILES = ["balanced", "interactive", "batch", "critical"] as const;
const MORE_OPTIONS = [
  { param: "timeout", name: "Timeout", example: "30s" },
  { param: "retries", name: "Retries", example: "2" },
  { param: "tenant", name: "Tenant", example: "default" },
  { param: "budget", name: "Budget", example: "5USD" },
  { param: "target", name: "Target agent", example: "type:domain:instance" },
  { param: "idempotency_key", name: "Idempotency key", example: "order-42" },
] as const;

function MoreOptions() {
  const { params } = useRoute();
  // Options that came with a link must not be sent unseen.
  const [open] = useState(MORE_OPTIONS.some(({ param }) => params[param]));
  return (
    <details open={open}>
      <summary>{t("More options")}</summary>
      <div className="fields">
        {MORE_OPTIONS.map(({ param, name, example }) => (
          <label key={param} className="field">
            {t(name)}
            <input
              placeholder={example}
              value={params[param] ?? ""}
              onChange={({ target }) => setFilter({ [param]: target.value })}
            />
          </label>
        ))}
      </div>
    </details>
  );
}

export function PlaygroundPage() {
  const { params } = useRoute();
  const { capability = "", mode, priority, profile } = params;
  const { query, capabilities } = useCapabilities();
  const { exchange, start, cancelCall } = useExchange();
  const hop = findHop(useJourney(exchange?.agent && exchange.traceId).data, exchange?.id);
  const known = capabilities.find(({ name }) => name === capability.trim());
  // The payload stays out of the URL, because links get shared.
  const [typed, setTyped] = useState<string>();
  const body = typed ?? pretty(exampleOf(known?.input_schema));
  const suggestions = useId();

  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const more = Object.fromEntries(MORE_OPTIONS.map(({ param }) => [param, params[param]?.trim()]));
    const draft = {
      capability: capability.trim(),
      isTask: mode === "task",
      body,
      query: { priority, profile, ...more },
    };
    void start(draft, event.nativeEvent.submitter?.getAttribute("name") === "explain");
  };
  const priorities: Options = [
    ["low", t("Low priority")],
    ["", t("Normal priority")],
    ["high", t("High priority")],
  ];
  const hint = query.data && capabilities.length === 0 ? t("No agents are online") : known?.description;

  return (
    <Page title={t("Playground")} note={t("Requests from here are real: agents run them.")}>
      <div className="columns playground">
        <Card
          title={t("Request")}
          tools={
            <Tabs
              param="mode"
              name={t("Kind")}
              options={[
                ["", t("Call")],
                ["task", t("Task")],
              ]}
            />
          }
        >
          <form className="stack" onSubmit={submit}>
            <label className="field">
              {t("Capability")}
              <input
                required
                list={suggestions}
                autoComplete="off"
                placeholder={capabilities[0]?.name}
                value={capability}
                onChange={({ target }) => setFilter({ capability: target.value })}
              />
            </label>
            <datalist id={suggestions}>
              {capabilities.map(({ name }) => (
                <option key={name} value={name} />
              ))}
            </datalist>
            {hint && <small className="muted">{hint}</small>}
            <JsonField name={t("Payload")} rows={7} text={body} onChange={setTyped} />
            <div className="fields">
              <SelectFilter param="priority" name={t("Priority")} options={priorities} />
              <SelectFilter
                param="profile"
                name={t("Routing profile")}
                usual="balanced"
                options={PROFILES.map((name) => [name, t("Profile: {name}", { name: t(name) })])}
              />
            </div>
            <MoreOptions />
            <div className="row">
              <button type="submit" className="primary">
                {t("Send")}
              </button>
              <button type="submit" name="explain">
                {t("Explain only")}
              </button>
              <kbd>Ctrl+Enter</kbd>
            </div>
          </form>
        </Card>
        <Response exchange={exchange} onCancel={cancelCall} />
      </div>
      {exchange?.explanation && (
        <Reasons
          explanation={exchange.explanation}
          sent={exchange.state ? { agent: exchange.agent, reason: hop?.reason } : undefined}
        />
      )}
    </Page>
  );
}
