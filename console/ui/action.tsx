import { useMutation } from "@tanstack/react-query";
import { useId, useRef } from "react";
import { problemOf } from "../api/client.js";
import { queries } from "../api/queries.js";
import { notify } from "../state/notices.js";
import { t } from "../text/translate.js";

/** Runs a change, says how it went, and reads everything on the page again. */
export function useChange<Input = void>(run: (input: Input) => Promise<unknown>, done?: string) {
  return useMutation({
    mutationFn: run,
    onSuccess(answer) {
      const { warnings = [] } = (answer ?? {}) as { warnings?: string[] };
      if (warnings.length > 0) notify("warn", warnings.join(" "));
      else if (done) notify("good", done);
    },
    onError: (error) => notify("bad", problemOf(error).detail),
    onSettled: () => queries.invalidateQueries(),
  });
}

interface ActionProps {
  children: string;
  run: () => Promise<unknown>;
  done?: string;
  /** What to ask first, for a change that is hard to undo. */
  confirm?: string;
  look?: "primary" | "danger";
}

export function Action({ children, run, done, confirm, look }: ActionProps) {
  const change = useChange(run, done);
  const dialog = useRef<HTMLDialogElement>(null);
  const question = useId();
  const start = () => {
    dialog.current?.close();
    change.mutate();
  };
  return (
    <>
      <button
        type="button"
        className={look}
        disabled={change.isPending}
        onClick={() => (confirm ? dialog.current?.showModal() : start())}
      >
        {children}
      </button>
      {confirm && (
        <dialog ref={dialog} aria-labelledby={question}>
          <p id={question}>{confirm}</p>
          <div className="row end">
            <button type="button" onClick={() => dialog.current?.close()}>
              {t("Go back")}
            </button>
            <button type="button" className={look ?? "primary"} onClick={start}>
              {children}
            </button>
          </div>
        </dialog>
      )}
    </>
  );
}
