import { ReachError } from "../../protocol/errors.js";
import { instanceOf } from "../../protocol/names.js";
import type { Payload } from "../../protocol/payload.js";
import type { CallJob } from "../calls/call-job.js";
import type { Sidecar } from "../sidecar.js";
import { type Channel, LinkLost } from "./channel.js";
import { crossingWork, linkDown, relayChunks, remoteError } from "./crossing.js";

/** Makes a call in the other mesh. It fails as soon as the link does. */
export async function callRemotely(sidecar: Sidecar, channel: Channel, job: CallJob): Promise<Payload> {
  const id = job.spanId;
  const cancel = () => void channel.ask("cancel_call", { id }).catch(() => undefined);
  job.onAbort(cancel);
  let arrived = false;
  try {
    const work = crossingWork(sidecar, job, job.routing);
    let reply = await channel.ask("call", { delivery: id, stream: job.streams, work }, job.input);
    for (arrived = true; ; reply = await channel.ask("follow_call", { id })) {
      const { result } = await relayChunks(job, reply);
      const { usage, end } = reply.body;
      if (end && usage) void job.reportUsage(usage);
      if (end?.error) throw ReachError.fromInfo(end.error);
      if (end) return result;
      if (job.abortReason) throw job.abortReason;
    }
  } catch (error) {
    if (!(error instanceof LinkLost)) throw remoteError(sidecar.id, ReachError.from(error).toJSON());
    if (error.unsent && !arrived) throw linkDown(sidecar.id);
    cancel();
    const detail = `The link to the mesh "${instanceOf(sidecar.id)}" was lost during the call, and no one can say how it ended.`;
    throw new ReachError("OUTCOME_UNKNOWN", detail);
  }
}
