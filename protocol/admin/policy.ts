import { z } from "zod";
import { entryOf } from "../index-entries.js";
import { mayOffer, policySchema } from "../policy.js";
import { quoted } from "../similar-tags.js";
import { defineVerb } from "./verb.js";

/** The policy is one key, so a sidecar never holds half of it. */
export const applyPolicy = defineVerb("The policy", policySchema, (policy, catalog) => {
  const warnings = [...catalog.all("agent").values()].flatMap(({ agent_id, capabilities }) => {
    const barred = capabilities
      .map(({ name }) => name)
      .filter((tag) => !mayOffer(policy, agent_id, catalog.namesOf(tag)));
    return barred.length > 0 ? `${agent_id} may no longer offer ${quoted(barred)}, and gets no such work.` : [];
  });
  if (policy.default === "deny" && policy.allow.length === 0) {
    warnings.unshift("Only operators may call anything now. Add `allow` rules, or `default: allow`.");
  }
  return { changes: [entryOf("policy", policy)], result: { policy, warnings: warnings.slice(0, 50) } };
});

export const clearPolicy = defineVerb("The request", z.unknown(), () => ({
  changes: [{ kind: "policy", name: "access" }],
  result: { policy: null },
}));
