// The answers of the HTTP API. Only types come from the sidecar, so none of its code enters the page.
import type { Payload } from "../../protocol/payload.js";
import type { QuestionView, TaskView } from "../../sidecar/requests.js";
import type { RunView, StepView } from "../../sidecar/workflows/view.js";

export type { Receipt } from "../../sidecar/requests.js";
export type { CandidateReport as Candidate, Explanation } from "../../sidecar/routing/explain.js";
export type { AgentListing as Agent } from "../../sidecar/routing/mesh-view.js";
export type { ScheduleView } from "../../sidecar/schedules/manage.js";

/** A view once it has been sent as JSON, in which a payload is any value. */
type Received<View> = View extends Payload
  ? unknown
  : View extends object
    ? { [Key in keyof View]: Received<View[Key]> }
    : View;

export type Question = Received<QuestionView>;
export type Task = Received<TaskView>;
export type Step = Received<StepView>;
export type Run = Received<RunView>;

export const serviceOf = (id: string): string => id.split(":", 2).join(":");

export const hasEnded = (state: string): boolean => ["completed", "failed", "cancelled", "expired"].includes(state);
