// The real router over a view that the test fills in by hand, with a seeded generator and a clock that it moves.
import { AGENT_DEFAULTS, type Card, poolOf } from "../../protocol/card.js";
import { entryOf } from "../../protocol/index-entries.js";
import { Payload } from "../../protocol/payload.js";
import { settingsSchema } from "../../protocol/settings.js";
import { MeshView } from "../../sidecar/routing/mesh-view.js";
import { Router } from "../../sidecar/routing/router.js";

export function seeded(seed: number) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** `offers` are tags, or capabilities with their defaults left out. */
export function cardOf(agent_id: string, { offers = ["work"], ...fields }: Record<string, unknown> = {}): Card {
  const capabilities = (offers as unknown[]).map((offer) => ({
    constraints: [],
    idempotent: false,
    preemptible: false,
    ...(typeof offer === "string" ? { name: offer } : offer),
  }));
  const spec = { ...AGENT_DEFAULTS, agent_id, capabilities, ...fields };
  return { v: 1, incarnation: "first", started_at: 1, pool: poolOf(spec), ...spec };
}

export const requestOf = (capability = "work", options = {}, payload: unknown = null) => ({
  capability,
  options,
  caller: "caller:test:1",
  tenant: "default",
  input: Payload.fromValue(payload),
});

export function simulate(cards: Card[], seed = 1, clock = { now: 1 }) {
  const records = [];
  const view = Object.assign(new MeshView(settingsSchema.parse({})), {
    use: () => undefined,
    find: async () => undefined,
    sessions: { read: async () => undefined, write: async () => undefined },
    record: (_topic, fields) => records.push(fields),
    permits: (caller, tag, tenant) => view.catalog.mayCall(caller, tag, tenant),
  });
  const put = (kind, value) => view.apply(entryOf(kind, { v: 1, ...value }));
  for (const card of cards) put("agent", card);
  const router = new Router(view, { now: () => clock.now, random: seeded(seed) });
  return {
    view,
    router,
    clock,
    records,
    put,
    remove: (agentId: string) => view.apply({ kind: "agent", name: agentId }),
    pick: (...request: Parameters<typeof requestOf>) => router.forCall(requestOf(...request))?.card.agent_id,
    /** Routes `count` calls one after another. `serve` says how each went. Gives each agent's share in percent. */
    shares(count: number, request = requestOf(), serve = (_card: Card) => ({})) {
      const counts: Record<string, number> = Object.fromEntries(cards.map((card) => [card.agent_id, 0]));
      for (let n = 0; n < count; n++) {
        const { card, capability } = router.forCall(request);
        const { outcome = "ok", ms = 50, load = 0 } = serve(card);
        router.sent(card);
        clock.now += 10;
        router.settled(card, outcome, ms, load, capability.name);
        counts[card.agent_id] = (counts[card.agent_id] ?? 0) + 100 / count;
      }
      return counts;
    },
  };
}
