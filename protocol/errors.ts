import { z } from "zod";

/** Each code's HTTP status, and whether the same request may succeed later. */
const CODES = {
  INVALID_INPUT: [400, false],
  UNAUTHORIZED: [401, false],
  BUDGET_EXCEEDED: [402, false],
  FORBIDDEN: [403, false],
  NOT_FOUND: [404, false],
  NO_CANDIDATE: [404, false],
  CONFLICT: [409, false],
  IDEMPOTENCY_CONFLICT: [409, false],
  CANCELLED: [409, false],
  EXPIRED: [410, false],
  PAYLOAD_TOO_LARGE: [413, false],
  BUSY: [429, true],
  INTERNAL: [500, false],
  SETUP: [500, false],
  AGENT_ERROR: [502, true],
  OUTCOME_UNKNOWN: [502, false],
  AGENT_UNAVAILABLE: [503, true],
  BROKER_UNAVAILABLE: [503, true],
  REGISTRY_UNAVAILABLE: [503, true],
  PREEMPTED: [503, true],
  TIMEOUT: [504, true],
  DELEGATION_LIMIT: [508, false],
} as const;

export type ErrorCode = keyof typeof CODES;
export const ERROR_CODES = Object.keys(CODES) as [ErrorCode, ...ErrorCode[]];

/** Errors ride in frames, records and headers, so their text has a limit. */
const MAX_DETAIL_LENGTH = 4000;

export const errorInfoSchema = z.object({
  code: z.enum(ERROR_CODES).catch("INTERNAL"),
  detail: z.string(),
  retryable: z.boolean(),
  /** The work certainly did not start, so trying again is safe and spends no attempt. */
  not_started: z.boolean().optional(),
  retry_after_ms: z.number().optional(),
});
export type ErrorInfo = z.infer<typeof errorInfoSchema>;

export interface ReachErrorOptions extends ErrorOptions {
  retryable?: boolean;
  notStarted?: boolean;
  retryAfterMs?: number;
}

/** Programs read `code`. People read `message`, which gives the cause and then the next step. */
export class ReachError extends Error {
  override readonly name = "ReachError";
  readonly code: ErrorCode;
  readonly retryable: boolean;
  readonly notStarted: boolean;
  readonly retryAfterMs: number | undefined;
  /** The trace that the failure belongs to, where there is one. */
  traceId: string | undefined;

  constructor(code: ErrorCode, detail: string, options: ReachErrorOptions = {}) {
    super(clip(detail), options);
    this.code = code;
    this.retryable = options.retryable ?? CODES[code][1];
    this.notStarted = options.notStarted ?? false;
    this.retryAfterMs = options.retryAfterMs;
  }

  static fromInfo(info: ErrorInfo): ReachError {
    const { retryable, not_started: notStarted, retry_after_ms: retryAfterMs } = info;
    return new ReachError(info.code, info.detail, { retryable, notStarted, retryAfterMs });
  }

  /** Gives anything thrown a code. */
  static from(thrown: unknown, code: ErrorCode = "INTERNAL"): ReachError {
    return thrown instanceof ReachError ? thrown : new ReachError(code, messageOf(thrown), { cause: thrown });
  }

  get httpStatus(): number {
    return CODES[this.code][0];
  }

  toJSON(): ErrorInfo {
    const { code, message: detail, retryable, notStarted, retryAfterMs } = this;
    return { code, detail, retryable, not_started: notStarted || undefined, retry_after_ms: retryAfterMs };
  }
}

function clip(detail: string): string {
  if (detail.length <= MAX_DETAIL_LENGTH) return detail;
  const kept = MAX_DETAIL_LENGTH - 100;
  return `${detail.slice(0, kept).replace(/[\ud800-\udbff]$/, "")}… (${detail.length - kept} more characters were cut)`;
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** Parses at a boundary. `what` names the input for the error, as in "The options". */
export function parseInput<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  return dataOf(schema.safeParse(input), what);
}

/** The second half of `parseInput`, for a schema that is parsed asynchronously. */
export function dataOf<T>(parsed: z.ZodSafeParseResult<T>, what: string): T {
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message,
  );
  throw new ReachError("INVALID_INPUT", `${what} cannot be used. ${problems.join("; ")}`);
}
