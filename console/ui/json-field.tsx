import { useId } from "react";
import { jsonMistake } from "../api/json.js";
import { t } from "../text/translate.js";

interface JsonFieldProps {
  name: string;
  text: string;
  rows: number;
  onChange: (text: string) => void;
}

/** JSON that is sent as typed. Ctrl+Enter submits its form. */
export function JsonField({ name, text, rows, onChange }: JsonFieldProps) {
  const id = useId();
  const mistake = jsonMistake(text);
  return (
    <div className="field">
      <label htmlFor={id}>{name}</label>
      <textarea
        id={id}
        ref={(area) => area?.setCustomValidity(mistake ?? "")}
        className="code"
        rows={rows}
        spellCheck={false}
        value={text}
        aria-invalid={mistake !== undefined}
        onChange={({ target }) => onChange(target.value)}
        onKeyDown={({ key, ctrlKey, metaKey, currentTarget }) =>
          key === "Enter" && (ctrlKey || metaKey) && currentTarget.form?.requestSubmit()
        }
      />
      {mistake && <small className="bad toned">{t("This is not JSON: {reason}", { reason: mistake })}</small>}
    </div>
  );
}
