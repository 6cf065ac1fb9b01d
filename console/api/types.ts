// The answers of the HTTP API that protocol/ has no type for.
import type { Card } from "../../protocol/card.js";
import type { ErrorInfo } from "../../protocol/errors.js";
import type { TaskState } from "../../protocol/task.js";
import type { Usage } from "../../protocol/usage.js";

export interface Agent extends Omit<Card, "status"> {
  status: Card["status"] | "offline";
  /** By an operator. */
  drained?: true;
  last_seen?: string;
}

export interface Question {
  id: string;
  question: unknown;
  answer?: unknown;
}

export interface Task {
  id: string;
  state: TaskState;
  capability: string;
  priority: number;
  tenant: string;
  trace_id: string;
  parent_id?: string;
  source_agent: string;
  idempotency_key: string;
  attempt: number;
  agent?: string;
  created_at: string;
  updated_at: string;
  input?: unknown;
  result?: unknown;
  error?: ErrorInfo;
  usage?: Usage;
  questions?: Question[];
}

export interface Receipt {
  id: string;
  trace_id: string;
}

export type Factor = "match" | "load" | "success" | "latency";

export interface Candidate {
  agent_id: string;
  version: string;
  version_share?: number;
  ruled_out?: string;
  score?: number;
  factors?: Record<Factor, { value: number; score: number; weight: number }>;
}

export interface Explanation {
  profile: string;
  chosen: string | null;
  reason: string;
  candidates: Candidate[];
}

export const serviceOf = (id: string): string => id.split(":", 2).join(":");

export const hasEnded = (state: string): boolean => ["completed", "failed", "cancelled", "expired"].includes(state);
