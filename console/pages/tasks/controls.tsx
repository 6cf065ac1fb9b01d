import { path, post } from "../../api/client.js";
import { hasEnded, type Task } from "../../api/types.js";
import { go, linkTo } from "../../state/route.js";
import { t } from "../../text/translate.js";
import { Action } from "../../ui/action.js";

export function TaskControls({ task: { id, state, error } }: { task: Pick<Task, "id" | "state" | "error"> }) {
  if (!hasEnded(state)) {
    return (
      <Action
        look="danger"
        run={() => post(path`tasks/${id}/cancel`)}
        done={t("Cancelled")}
        confirm={t("Cancel this task and all the work nested in it?")}
      >
        {t("Cancel task")}
      </Action>
    );
  }
  const mayHaveRun = error?.code === "OUTCOME_UNKNOWN" || error?.code === "TIMEOUT";
  const replay = async () => go(linkTo("tasks", { id: (await post<Task>(path`tasks/${id}/replay`)).id }));
  return (
    <>
      {state !== "completed" && (
        <Action
          look="primary"
          run={() => post(path`tasks/${id}/retry`)}
          done={t("The task runs again")}
          confirm={mayHaveRun ? t("The last attempt may have done its work. Run it again?") : undefined}
        >
          {t("Retry")}
        </Action>
      )}
      <Action
        run={replay}
        confirm={t("Run the same input as a new task? It gets a new idempotency key, so its effects happen again.")}
      >
        {t("Replay")}
      </Action>
    </>
  );
}
