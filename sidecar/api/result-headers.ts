import { toHeaderValue } from "../../protocol/http-text.js";
import type { CallResult } from "../requests.js";

/** What is said about a result beside its body, over HTTP and NATS alike. */
export function resultHeaders({ agent, traceId, messageId, sampled, usage }: CallResult): Record<string, string> {
  const headers: Record<string, string> = {
    "Reach-Agent": toHeaderValue(agent),
    "Reach-Trace-Id": traceId,
    "Reach-Message-Id": messageId,
  };
  if (!sampled) headers["Reach-Sampled"] = "false";
  if (usage) headers["Reach-Usage"] = JSON.stringify(usage);
  return headers;
}
