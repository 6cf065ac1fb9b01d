import { type CrossingWork, type Message, type Progress, SHARED_ROOT } from "../../protocol/bridge.js";
import { type ErrorInfo, ReachError } from "../../protocol/errors.js";
import { digest, instanceOf } from "../../protocol/names.js";
import { DEFAULT_TENANT, type OnwardRouting } from "../../protocol/options.js";
import { Payload } from "../../protocol/payload.js";
import type { Job } from "../execution/job.js";
import type { Sidecar } from "../sidecar.js";

/** What the other mesh is told of a job. Its caller, tenant, key and parent stay here. */
export function crossingWork({ directory, id }: Sidecar, job: Job, routing: OnwardRouting = {}): CrossingWork {
  const { capability, priority, tenant = DEFAULT_TENANT, path, root } = job.work;
  const { requires = [], attributes, session } = routing;
  // Intents, aliases and partial tags are this mesh's own, so they cross as the exported tags that they matched.
  const offered = directory.card(id)?.capabilities.map(({ name }) => name) ?? [];
  const others = [capability, ...requires]
    .flatMap((name) => directory.catalog.expand(name))
    .filter((tag) => !directory.matches(tag, job.capability))
    .map((tag) => offered.find((name) => directory.matches(tag, name)) ?? tag);
  return {
    id: job.messageId,
    capability: job.capability,
    requires: [...new Set(others)],
    attributes,
    session: session && digest(tenant, session),
    priority,
    timeout: Math.max(1, job.deadline - performance.now()),
    traceparent: job.traceparent,
    path,
    root: root === undefined || SHARED_ROOT.test(root) ? root : `shared_${digest(root)}`,
  };
}

/** Passes a reply's chunks on, and returns its other payloads. */
export async function relayChunks(job: Job, { body, payloads }: Message<Progress>) {
  await Promise.all(payloads.slice(0, body.chunks).map((chunk) => job.emit(chunk)));
  const rest = payloads.slice(body.chunks);
  const questions = body.questions.map((id, at) => ({ id, question: rest[at] ?? Payload.NULL }));
  return { questions, result: rest[questions.length] ?? Payload.NULL };
}

/** The other mesh's error as this one reports it. */
export function remoteError(bridgeId: string, info: ErrorInfo): ReachError {
  const where = "In the mesh ";
  // A loop would otherwise name every crossing.
  const detail = info.detail.startsWith(where) ? info.detail : `${where}"${instanceOf(bridgeId)}": ${info.detail}`;
  // That it has no agent says nothing of the link, and leaves other candidates to try.
  if (info.not_started && (info.code === "AGENT_UNAVAILABLE" || info.code === "NO_CANDIDATE")) {
    return new ReachError("NO_CANDIDATE", detail, { notStarted: true, retryable: true });
  }
  return ReachError.fromInfo({ ...info, detail });
}

export function linkDown(bridgeId: string): ReachError {
  const detail = `The link to the mesh "${instanceOf(bridgeId)}" is down. Submit a task, which waits for it, or see \`agent-reach federate list\`.`;
  return new ReachError("AGENT_UNAVAILABLE", detail, { notStarted: true });
}
