import { type InputRequest, inputRequired } from "@modelcontextprotocol/server";
import { z } from "zod";
import { Payload } from "../../../protocol/payload.js";
import { payloadOfMasked } from "../../interop/masked-integers.js";
import { argumentsSchema, formSchema } from "../../interop/mcp-content.js";
import type { Origin, QuestionView, TaskView } from "../../requests.js";
import type { Sidecar } from "../../sidecar.js";
import { openQuestions } from "../until-stopped.js";

// A task's questions as MCP elicitations.

const responseSchema = z.object({
  action: z.enum(["accept", "decline", "cancel"]),
  content: argumentsSchema.optional(),
});
const ONE_ANSWER = {
  type: "object",
  properties: { answer: { type: "string", title: "Answer" } },
  required: ["answer"],
};

export const textOfQuestion = ({ question }: QuestionView): string => question.text ?? question.json;

function requestFor(asked: QuestionView): InputRequest {
  const form = formSchema.safeParse(JSON.parse(asked.question.json)).data;
  const params = form ?? { message: textOfQuestion(asked), requestedSchema: ONE_ANSWER };
  return inputRequired.elicit(params as Parameters<typeof inputRequired.elicit>[0]);
}

/** `keyOf` gives the key under which a client sees a question. */
export const requestsFor = (task: TaskView, keyOf: (id: string) => string): Record<string, InputRequest> =>
  Object.fromEntries(openQuestions(task).map((asked) => [keyOf(asked.id), requestFor(asked)]));

/** Passes on the responses that fit an open question. Turning down a question that is no form cancels the task. */
export async function applyResponses(
  { tasks }: Sidecar,
  task: TaskView,
  responses: Record<string, unknown>,
  keyOf: (id: string) => string,
  origin: Origin,
): Promise<boolean> {
  let applied = false;
  for (const { id, question } of openQuestions(task)) {
    const { action, content } = responseSchema.safeParse(responses[keyOf(id)]).data ?? {};
    if (!action) continue;
    applied = true;
    const isForm = formSchema.safeParse(question.value).success;
    if (action !== "accept" && !isForm) {
      await tasks.cancel(task.id, origin);
      break;
    }
    const answer = action === "accept" ? payloadOfMasked(isForm ? (content ?? {}) : content?.answer) : Payload.NULL;
    await tasks.answer(task.id, id, answer, origin);
  }
  return applied;
}
