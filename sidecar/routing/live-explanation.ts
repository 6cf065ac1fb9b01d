import { ReachError } from "../../protocol/errors.js";
import { DEFAULT_TENANT, type WorkOptions } from "../../protocol/options.js";
import type { Payload } from "../../protocol/payload.js";
import type { Sidecar } from "../sidecar.js";
import { recentDecisions } from "./audit.js";
import type { Explanation } from "./explain.js";

const MAX_PINGS = 100;

/**
 * Explains a request with current figures. The sidecar that is asked may never have called these agents, so it pings
 * them for their load, and an operator's also borrows the latency and success that real callers last recorded.
 */
export async function explainLive(
  sidecar: Sidecar,
  asked: { capability: string; input: Payload; options: WorkOptions; caller?: string },
): Promise<Explanation> {
  const { router, directory, id } = sidecar;
  const isOperator = directory.isOperator(id);
  const { caller = id, options } = asked;
  if (caller !== id && !isOperator) {
    throw new ReachError("FORBIDDEN", "Only an operator may ask what another caller would meet. Leave `caller` out.");
  }
  const request = { ...asked, caller, tenant: options.tenant ?? DEFAULT_TENANT };
  await router.discover(request, { bindSession: false });
  const routes = router.all(request);
  const seen = new Map<string, { latency: number; success: number }>();
  const borrow = async () => {
    for await (const { candidates } of recentDecisions(sidecar.broker)) {
      for (const { agent_id, capability, factors } of candidates) {
        const { latency, success } = factors;
        if (latency.value !== null)
          seen.set(`${agent_id} ${capability}`, { latency: latency.value, success: success.value });
      }
    }
  };
  const pings = routes.slice(0, MAX_PINGS).map((route) =>
    sidecar.ping(route.card.agent_id).then(
      ({ load }) => router.learn(route, { load }),
      () => router.suspect(route.card),
    ),
  );
  await Promise.all([...pings, isOperator && routes.length > 0 && borrow().catch(() => undefined)]);
  for (const route of routes) router.learn(route, seen.get(`${route.card.agent_id} ${route.capability.name}`) ?? {});
  return router.explain(request);
}
