import { path } from "../../api/client.js";
import { useLive } from "../../api/queries.js";
import type { Task } from "../../api/types.js";
import { t } from "../../text/translate.js";
import { Section } from "../../ui/layout.js";
import { Payload } from "../../ui/payload.js";
import { Loaded } from "../../ui/states.js";

/** The input never changes and may be large, so it is not polled. */
export function TaskInput({ id }: { id: string }) {
  const query = useLive<Task>(path`tasks/${id}`, { input: "true" }, { every: () => false });
  return (
    <Section title={t("Input")}>
      <Loaded query={query}>{({ input }) => <Payload value={input} />}</Loaded>
    </Section>
  );
}
