import { useMemo, useState } from "react";
import { pretty } from "../api/json.js";
import { notify } from "../state/notices.js";
import { count } from "../text/format.js";
import { t } from "../text/translate.js";
import { Icon } from "./icon.js";

/** A browser takes seconds to lay out megabytes of text. */
const SHOWN_LENGTH = 20_000;

export function CopyButton({ text }: { text: string }) {
  // Browsers keep the clipboard from plain HTTP on other machines.
  if (!isSecureContext) return null;
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => notify("good", t("Copied")),
      (error: Error) => notify("bad", error.message),
    );
  return (
    <button type="button" className="plain copy" aria-label={t("Copy")} title={t("Copy")} onClick={copy}>
      <Icon name="copy" />
    </button>
  );
}

/** A JSON value or plain text, always shown as text. */
export function Payload({ value, text: given }: { value?: unknown; text?: string }) {
  const text = useMemo(() => given ?? pretty(value ?? null), [given, value]);
  const [length, setLength] = useState(SHOWN_LENGTH);
  return (
    <div className="payload">
      <pre>{text.slice(0, length)}</pre>
      <CopyButton text={text} />
      {text.length > length && (
        <button type="button" onClick={() => setLength(length * 5)}>
          {t("Show more ({n} characters left)", { n: count(text.length - length) })}
        </button>
      )}
    </div>
  );
}
