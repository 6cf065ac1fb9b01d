import type { WorkOptions } from "../protocol/options.js";
import type { Payload } from "../protocol/payload.js";
import type { CallResult, Origin } from "../sidecar/requests.js";
import type { AgentListing } from "../sidecar/routing/mesh-view.js";
import type { Sidecar } from "../sidecar/sidecar.js";

type TaskVerb = "submit" | "get" | "wait" | "events" | "list" | "cancel" | "retry" | "replay" | "answer";

export type Outcome = Pick<CallResult, "result">;

/** What the SDK needs of a sidecar, whether it is embedded or runs beside this process. */
export interface Backend extends Pick<Sidecar, "id" | "broadcast" | "ping" | "close"> {
  call(capability: string, input: Payload, options?: WorkOptions, origin?: Origin): Promise<Outcome>;
  readonly tasks: Pick<Sidecar["tasks"], TaskVerb> & { result(id: string, origin?: Origin): Promise<Outcome> };
  readonly runs: Pick<Sidecar["runs"], "start" | "inspect" | "resume">;
  agents(all: boolean): Promise<AgentListing[]>;
}

export const valueOfOutcome = <Result>(outcome: Outcome): Result => outcome.result.value as Result;
