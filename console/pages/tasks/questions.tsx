import { useState } from "react";
import { path, post } from "../../api/client.js";
import { jsonMistake } from "../../api/json.js";
import { workflowOf } from "../../api/runs.js";
import { hasEnded, type Question, type Task } from "../../api/types.js";
import { t } from "../../text/translate.js";
import { Action, useChange } from "../../ui/action.js";
import { Payload } from "../../ui/payload.js";
import { RunWaits } from "../workflows/waiting.js";
import { Prompt } from "./prompt.js";

function AnswerForm({ taskId, question }: { taskId: string; question: Question }) {
  const [text, setText] = useState("");
  const [isJson, setIsJson] = useState(false);
  const send = (body: string) => post(path`tasks/${taskId}/answer`, { query: { question: question.id }, body });
  const answer = useChange(send, t("Answer sent"));
  const mistake = isJson && text ? jsonMistake(text) : undefined;
  return (
    <form
      className="callout warn stack"
      onSubmit={(event) => {
        event.preventDefault();
        answer.mutate(isJson ? text : JSON.stringify(text));
      }}
    >
      <Prompt value={question.question} />
      <textarea
        required
        rows={2}
        aria-label={t("Your answer")}
        placeholder={t("Your answer")}
        value={text}
        onChange={({ target }) => setText(target.value)}
      />
      {mistake && <small className="bad toned">{t("This is not JSON: {reason}", { reason: mistake })}</small>}
      <div className="row">
        <button type="submit" className="primary" disabled={answer.isPending || mistake !== undefined}>
          {t("Send answer")}
        </button>
        <label className="check grow">
          <input type="checkbox" checked={isJson} onChange={({ target }) => setIsJson(target.checked)} /> {t("as JSON")}
        </label>
        {[true, false].map((value) => (
          <Action key={String(value)} run={() => send(String(value))} done={t("Answer sent")}>
            {value ? t("Yes (true)") : t("No (false)")}
          </Action>
        ))}
      </div>
    </form>
  );
}

export function Questions({ task }: { task: Task }) {
  if (workflowOf(task) && task.state === "input_required") return <RunWaits id={task.id} />;
  return task.questions?.map((question) =>
    "answer" in question || hasEnded(task.state) ? (
      <div key={question.id} className="item">
        <Prompt value={question.question} />
        {"answer" in question && <Payload value={question.answer} />}
      </div>
    ) : (
      <AnswerForm key={question.id} taskId={task.id} question={question} />
    ),
  );
}
