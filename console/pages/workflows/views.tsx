import { t } from "../../text/translate.js";
import { Tabs } from "../../ui/filters.js";

export const WorkflowViews = () => (
  <Tabs
    param="view"
    name={t("Workflows")}
    options={[
      ["", t("Runs")],
      ["saved", t("Saved workflows")],
    ]}
  />
);
