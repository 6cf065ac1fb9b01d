import { t } from "../../text/translate.js";
import { Empty } from "../../ui/states.js";

export function NoAgents() {
  return (
    <Empty icon="agents" title={t("No agents are online")} command="agent-reach sidecar agent.yaml">
      {t("Start a sidecar beside any web server, or call connect() from the SDK. The agent appears here at once.")}
    </Empty>
  );
}
