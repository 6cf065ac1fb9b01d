import { ReachError } from "../errors.js";
import type { Payload } from "../payload.js";
import type { Gate } from "./log.js";

const BREAKPOINT = "before:";

/** The id of the question that a waiting step puts. */
export const questionId = (step: string, gate: Gate | undefined): string =>
  gate === "breakpoint" ? BREAKPOINT + step : step;

export const isBreakpoint = (question: string): boolean => question.startsWith(BREAKPOINT);

/** Throws unless the answer clearly approves or rejects: a guess could set off what someone meant to stop. */
export function readVerdict({ value }: Payload): { approved: boolean; reason: string | undefined } {
  const { approved, reason } = typeof value === "object" ? Object(value) : { approved: value, reason: undefined };
  const word = typeof approved === "object" ? "" : String(approved).trim();
  const yes = /^(true|yes|y|ok|approved?|是|同意|批准|通过)$/i.test(word);
  if (yes || /^(false|no|n|reject(ed)?|den(y|ied)|否|不同意|拒绝|驳回)$/i.test(word)) {
    return { approved: yes, reason: typeof reason === "string" ? reason : undefined };
  }
  const detail = 'This answer neither approves nor rejects. Send true, false, or {"approved": false, "reason": "…"}.';
  throw new ReachError("INVALID_INPUT", detail);
}
