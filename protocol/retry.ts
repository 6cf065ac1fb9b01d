import type { ErrorInfo } from "./errors.js";

const DEFAULT_BACKOFF = [1000, 5000];

export interface RetryTerms {
  idempotent: boolean;
  /** What the caller asked for. It overrides `idempotent` in both directions. */
  retries?: number;
  backoff?: number[];
}

const couldPassLater = (error: ErrorInfo): boolean => error.retryable || error.code === "OUTCOME_UNKNOWN";

const retryLimit = (terms: RetryTerms): number => terms.retries ?? (terms.idempotent ? DEFAULT_BACKOFF.length : 0);

export const mayRepeat = (terms: RetryTerms): boolean => retryLimit(terms) > 0;

/** For work that may have started: how long to wait before repeating it, or undefined if it must not be repeated. */
export function retryDelay(error: ErrorInfo, terms: RetryTerms, retriesUsed: number): number | undefined {
  if (!couldPassLater(error) || retriesUsed >= retryLimit(terms)) return undefined;
  const backoff = terms.backoff ?? DEFAULT_BACKOFF;
  return backoff[Math.min(retriesUsed, backoff.length - 1)];
}

/** Says why a failure that might pass was not repeated. */
export function explainFinal(error: ErrorInfo, terms: RetryTerms): ErrorInfo {
  if (!couldPassLater(error) || terms.idempotent || terms.retries !== undefined) return error;
  const cause = /[.!?。]$/.test(error.detail) ? error.detail : `${error.detail}.`;
  const remedies = "If that is safe, declare the capability `idempotent` or ask for `retries`.";
  return { ...error, detail: `${cause} The work may have had effects, so it was not repeated. ${remedies}` };
}

/** Work that never started, or that was interrupted for the mesh's sake, goes again without spending an attempt. */
export const spendsNoAttempt = (error: ErrorInfo): boolean =>
  error.code === "PREEMPTED" || (error.not_started === true && error.retryable);

/** The first refusal costs no time. Later ones wait, so that an agent that keeps refusing is not hammered. */
export const refusalDelay = (refusals: number): number => (refusals === 0 ? 0 : Math.min(125 * 2 ** refusals, 30_000));
