import { ReachError } from "../../protocol/errors.js";
import { nearestTags, quoted } from "../../protocol/similar-tags.js";
import type { MeshView } from "./mesh-view.js";
import type { Exclusion, Plan } from "./plan.js";
import type { RouteRequest } from "./route.js";

const NEAR_MISSES_SHOWN = 5;

/** The cards that match the first tag, each with what rules it out. A card with no exclusion was already tried. */
function nearMisses(plan: Plan, request: RouteRequest): { agent: string; exclusion?: Exclusion }[] {
  const { target } = request.options;
  const judge = plan.judge(request);
  return plan.cards
    .filter((card) => target === undefined || card.agent_id === target)
    .map((card) => {
      const verdict = judge(card);
      return { agent: card.agent_id, exclusion: "cause" in verdict ? verdict : undefined };
    });
}

/** The offered name that the policy keeps from this caller, if it keeps them all. */
export function forbiddenTag(view: MeshView, plan: Plan, { caller, tenant }: RouteRequest): string | undefined {
  if (!view.catalog.policy) return undefined;
  const [first = ""] = plan.tags;
  const known = first.includes("*") ? [...view.knownTags()].filter((tag) => view.matches(first, tag)) : [];
  const names = [plan.offered, known, [first]].find((list) => list.length > 0) ?? [];
  return names.some((name) => view.catalog.mayCall(caller, name, tenant)) ? undefined : names[0];
}

/** Whether an agent that fits may yet come: one is away, or nobody who is online could say that none fits. */
export function mayWait(view: MeshView, plan: Plan, request: RouteRequest): boolean {
  if (forbiddenTag(view, plan, request) || !plan.tags.every((tag) => view.isKnown(tag))) return false;
  const misses = nearMisses(plan, request);
  if (misses.some(({ exclusion }) => !exclusion || exclusion.cause === "unavailable")) return true;
  const { target } = request.options;
  if (target !== undefined) return !view.card(target);
  return misses.length === 0 || view.departed().some((card) => plan.wouldFit(card, request));
}

export function noCandidate(view: MeshView, plan: Plan, request: RouteRequest): ReachError {
  return new ReachError("NO_CANDIDATE", describe(view, plan, request));
}

function describe(view: MeshView, plan: Plan, request: RouteRequest): string {
  const { capability, options } = request;
  const [first = capability] = plan.tags;
  const wanted = plan.tags.join() === capability ? `"${capability}"` : `"${capability}" (${quoted(plan.tags)})`;
  const misses = nearMisses(plan, request);
  if (misses.length > 0) {
    const shown = misses
      .slice(0, NEAR_MISSES_SHOWN)
      .map(({ agent, exclusion }) => `${agent}: ${exclusion?.why ?? "it was tried and did not take the work"}`);
    const more = misses.length > shown.length ? `; and ${misses.length - shown.length} more` : "";
    return `No agent can take ${wanted}. ${shown.join("; ")}${more}. Change the request or start an agent that fits; \`agent-reach explain\` shows every candidate.`;
  }
  if (options.target !== undefined) {
    const offers = view.card(options.target)?.capabilities.map(({ name }) => name);
    return offers
      ? `The target ${options.target} does not offer ${wanted}. It offers ${quoted(offers.slice(0, 20)) || "nothing"}.`
      : `The target ${options.target} is not online. Check its id with \`agent-reach agents\`, or leave the target out.`;
  }
  if (view.isKnown(first)) {
    return `No agent that offers ${wanted} is online. Start one, or submit a task, which waits for one.`;
  }
  const names = [...view.knownTags(), ...view.catalog.all("intent").keys()].filter((name) => name !== first);
  const nearest = quoted(nearestTags(first, names));
  return nearest
    ? `No agent offers ${wanted}. The nearest tags are ${nearest}. Use one of them, or start an agent that offers it.`
    : `No agent offers ${wanted}, and none has joined this mesh yet. Start one.`;
}
