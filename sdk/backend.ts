import type { Card } from "../protocol/card.js";
import type { Sidecar } from "../sidecar/sidecar.js";

type TaskVerb = "submit" | "get" | "wait" | "result" | "events" | "list" | "cancel" | "retry" | "replay" | "answer";

/** What the SDK needs of a sidecar, whether it is embedded or runs beside this process. */
export interface Backend extends Pick<Sidecar, "id" | "broadcast" | "ping" | "close"> {
  call(...request: Parameters<Sidecar["call"]>): Promise<Outcome>;
  readonly tasks: Pick<Sidecar["tasks"], Exclude<TaskVerb, "result">> & {
    result(...request: Parameters<Sidecar["tasks"]["result"]>): Promise<Outcome>;
  };
  agents(): Promise<Card[]>;
}

export type Outcome = Pick<Awaited<ReturnType<Sidecar["call"]>>, "result">;

export const valueOfOutcome = <Result>(outcome: Outcome): Result => outcome.result.value as Result;
