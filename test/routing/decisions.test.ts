import { afterEach, describe, expect, test, vi } from "vitest";
import { policySchema } from "../../protocol/policy.js";
import { offeringsOf } from "../../sidecar/api/offerings.js";
import { menuFor } from "../../sidecar/planner/menu.js";
import { cardOf, requestOf, seeded, simulate } from "./simulation.js";

const DECISIONS = 100_000;
const replicas = (count: number, fields = {}, prefix = "a:b:") =>
  Array.from({ length: count }, (_, n) => cardOf(`${prefix}${n}`, fields));
const sumOf = (shares: Record<string, number>, prefix: string) =>
  Object.entries(shares).reduce((sum, [id, share]) => sum + (id.startsWith(prefix) ? share : 0), 0);

async function homeOf({ router }, session: string) {
  const request = requestOf("work", { session });
  await router.discover(request);
  return router.forCall(request).card.agent_id;
}

afterEach(() => vi.useRealTimers());

describe("100,000 seeded decisions", () => {
  test("an idle agent beats a loaded one", () => {
    const shares = simulate(replicas(2)).shares(DECISIONS, requestOf(), (card) => ({
      load: card.agent_id === "a:b:0" ? 15 : 0,
    }));
    expect(shares["a:b:1"]).toBeGreaterThan(98);
  });

  test.each([3, 10])("%i equals share evenly, whatever the order in which they registered", (count) => {
    for (const cards of [replicas(count), replicas(count).reverse()]) {
      const noise = seeded(7);
      const shares = simulate(cards).shares(DECISIONS, requestOf(), () => ({ ms: 45 + 10 * noise() }));
      for (const share of Object.values(shares)) expect(Math.abs(share - 100 / count)).toBeLessThan(1);
    }
  });

  test("each profile shifts traffic its own way", () => {
    const traits = {
      "a:b:idle": { ms: 200, load: 0, failsEvery: 10 },
      "a:b:fast": { ms: 35, load: 19, failsEvery: 10 },
      "a:b:sure": { ms: 200, load: 8, failsEvery: Number.POSITIVE_INFINITY },
      "a:b:fair": { ms: 50, load: 3, failsEvery: 10 },
    };
    const run = (profile: string) => {
      const mesh = simulate(Object.keys(traits).map((id) => cardOf(id)));
      const calls = Object.fromEntries(Object.keys(traits).map((id) => [id, 0]));
      const serve = ({ agent_id }) => ({
        ms: traits[agent_id].ms,
        outcome: ++calls[agent_id] % traits[agent_id].failsEvery === 0 ? "failed" : "ok",
      });
      for (const card of mesh.view.cards()) {
        mesh.shares(40, requestOf("work", { target: card.agent_id }), serve);
        // Long calls keep each agent's load where it is.
        for (let n = 0; n < traits[card.agent_id].load; n++) mesh.router.sent(card);
      }
      return mesh.shares(DECISIONS, requestOf("work", { profile }), serve);
    };
    expect(run("balanced")["a:b:fair"]).toBeGreaterThan(80);
    expect(run("batch")["a:b:idle"]).toBeGreaterThan(80);
    expect(run("critical")["a:b:sure"]).toBeGreaterThan(80);
    expect(run("interactive")["a:b:fast"]).toBeGreaterThan(80);
    expect(run("load=1,latency=0,success=0")["a:b:idle"]).toBeGreaterThan(99);
  });

  test("an 80/20 canary lands within one point, whatever the replica counts and the scores", async () => {
    const cards = [...replicas(1, { weight: 80 }, "a:b:old"), ...replicas(9, { version: "v2", weight: 20 }, "a:b:new")];
    const mesh = simulate(cards);
    const calls = mesh.shares(DECISIONS, requestOf(), ({ version }) => ({ ms: version === "v1" ? 500 : 5 }));
    expect(Math.abs(sumOf(calls, "a:b:new") - 20)).toBeLessThan(1);

    const percentOnV2 = (route: (n: number) => { card: { version: string } }) =>
      Array.from({ length: DECISIONS }, (_, n) => route(n)).filter(({ card }) => card.version === "v2").length / 1000;
    const backlog = (pool: string) => (pool === cards[0].pool ? 1000 : 0);
    expect(Math.abs(percentOnV2(() => mesh.router.forTask(requestOf(), backlog)) - 20)).toBeLessThan(1);

    let sessionsOnV2 = 0;
    for (let n = 0; n < 20_000; n++) if ((await homeOf(mesh, `s${n}`)).startsWith("a:b:new")) sessionsOnV2++;
    expect(Math.abs(sessionsOnV2 / 200 - 20)).toBeLessThan(1);
  });

  test("a canary keeps its share of its own service beside another service", () => {
    const mesh = simulate([
      ...replicas(5, {}, "a:b:old"),
      cardOf("a:b:new", { version: "v2" }),
      ...replicas(3, {}, "x:y:"),
    ]);
    mesh.put("weight", { service: "a:b", version: "v1", weight: 80 });
    mesh.put("weight", { service: "a:b", version: "v2", weight: 20 });
    const shares = mesh.shares(DECISIONS);
    expect(Math.abs((100 * shares["a:b:new"]) / sumOf(shares, "a:b:") - 20)).toBeLessThan(1);
  });
});

describe("the hard filter", () => {
  test("a request for an exact tag never goes to a partial match, and a partial tag prefers the closer offer", () => {
    const mesh = simulate([
      cardOf("a:b:near", { offers: ["report.sum"] }),
      cardOf("a:c:far", { offers: ["report.sum.q1.eu"] }),
    ]);
    expect(mesh.pick("report")).toBeUndefined();
    expect(mesh.pick("*.sum")).toBe("a:b:near");
    expect(mesh.shares(1000, requestOf("report.*"))["a:b:near"]).toBeGreaterThan(90);
  });

  test("one agent must match all of an intent's tags and the required ones, under any alias", () => {
    const mesh = simulate([
      cardOf("a:b:some", { offers: ["查询库存"] }),
      cardOf("a:b:all", { offers: ["sales_data.read", "库存查询", "gpu"] }),
    ]);
    mesh.put("capability", { name: "库存查询", aliases: ["查询库存"] });
    mesh.put("intent", { name: "summary", tags: ["查询库存", "sales_data.*"] });
    expect(mesh.router.all(requestOf("查询库存"))).toHaveLength(2);
    expect(mesh.router.all(requestOf("summary"))).toMatchObject([
      { card: { agent_id: "a:b:all" }, capability: { name: "库存查询" } },
    ]);
    expect(mesh.router.all(requestOf("库存查询", { requires: ["gpu"] }))).toHaveLength(1);
    expect(mesh.router.refusal(requestOf("库存查询", { requires: ["tpu"] })).message).toContain(
      'a:b:all: it does not offer "tpu"',
    );
  });

  test("the one agent in 500 with a preferred tag gets the work until it is overloaded", () => {
    const mesh = simulate([...replicas(499), cardOf("a:b:gpu", { offers: ["work", "gpu"], capacity: 2 })]);
    const request = requestOf("work", { prefers: ["gpu"] });
    expect(mesh.shares(200, request)["a:b:gpu"]).toBeCloseTo(100);
    for (let n = 0; n < 10; n++) mesh.router.sent(mesh.view.card("a:b:gpu"));
    expect(mesh.shares(200, request)["a:b:gpu"]).toBe(0);
  });

  test("each of many shards gets exactly its own requests", () => {
    const shard = (n: number) => cardOf(`a:b:${n}`, { offers: [{ name: "work", constraints: [`shard=${n}`] }] });
    const mesh = simulate(Array.from({ length: 40 }, (_, n) => shard(n)));
    for (let n = 0; n < 80; n++) expect(mesh.pick("work", {}, { shard: n % 40 })).toBe(`a:b:${n % 40}`);
    expect(mesh.pick("work", { attributes: { shard: "7" } })).toBe("a:b:7");
  });

  test("the payload is not parsed unless a constraint needs it", () => {
    const input = {
      get value() {
        throw new Error("parsed");
      },
    };
    expect(simulate(replicas(3)).router.forCall({ ...requestOf(), input })).toBeDefined();
  });

  test("a refusal names the nearest tags, or the constraint and the value that failed it", () => {
    const { router } = simulate([cardOf("a:b:zh", { offers: [{ name: "translate", constraints: ["language=zh"] }] })]);
    expect(router.refusal(requestOf("translte")).message).toContain('The nearest tags are "translate"');
    expect(router.refusal(requestOf("translate", {}, { language: "fr" })).message).toContain(
      'a:b:zh: it needs language=zh, but language is "fr"',
    );
    expect(router.refusal(requestOf("translate")).message).toContain("language is missing");
    expect(() => router.forCall(requestOf("translate", { profile: "quick" }))).toThrow(/not a profile/);
    expect(() =>
      router.forCall(requestOf("translate", { attributes: { language: "zh" } }, { language: "fr" })),
    ).toThrow(/attr\.language/);
  });

  test("a task waits only where an agent that fits may come", () => {
    const offers = (language: string) => [{ name: "work", constraints: [`language=${language}`] }];
    const mesh = simulate([
      cardOf("a:b:zh", { offers: offers("zh") }),
      cardOf("a:b:en", { offers: offers("en"), status: "down" }),
    ]);
    mesh.put("archive", { card: cardOf("a:b:de", { offers: offers("de") }), last_seen: "", reason: "left" });
    mesh.put("known", { name: "once" });
    const waits = (language: string) => mesh.router.mayWait(requestOf("work", {}, { language }));
    expect([waits("en"), waits("de"), waits("fr")]).toEqual([true, true, false]);
    expect([mesh.router.mayWait(requestOf("once")), mesh.router.mayWait(requestOf("never"))]).toEqual([true, false]);
  });

  test("the policy is applied for each caller, and under every name of a capability", () => {
    const mesh = simulate([cardOf("a:b:1", { offers: ["付款", "read"] }), cardOf("rogue:b:1", { offers: ["read"] })]);
    mesh.put("capability", { name: "pay", aliases: ["付款"] });
    const rules = {
      deny: [{ callers: "caller:*", capabilities: "pay" }],
      offer: [{ capabilities: "read", agents: "a:*" }],
    };
    mesh.put("policy", policySchema.parse({ default: "allow", ...rules }));
    for (const name of ["pay", "付款", "付*"]) {
      expect(mesh.router.forCall({ ...requestOf(name), caller: "other:b:1" })).toBeDefined();
      expect(mesh.pick(name)).toBeUndefined();
      expect(mesh.router.refusal(requestOf(name)).code).toBe("FORBIDDEN");
      expect(mesh.router.mayWait(requestOf(name))).toBe(false);
    }
    expect(mesh.router.all(requestOf("read")).map(({ card }) => card.agent_id)).toEqual(["a:b:1"]);
    expect(mesh.router.refusal({ ...requestOf("read"), tenant: "acme" }).code).toBe("FORBIDDEN");
  });
});

describe("ranks and health", () => {
  test("work goes to the pinned agent, then primaries, then backups, then peers, and comes back", () => {
    const cards = [
      cardOf("peer:mesh:eu"),
      cardOf("a:b:backup", { tier: "backup" }),
      cardOf("a:b:main"),
      cardOf("x:y:old"),
    ];
    const mesh = simulate(cards);
    mesh.put("pin", { capability: "work", target: "x:y:old", strict: false });
    for (const { agent_id } of cards.toReversed()) {
      expect(mesh.shares(50)[agent_id]).toBeCloseTo(100);
      mesh.remove(agent_id);
    }
    for (const card of cards) mesh.put("agent", card);
    expect(mesh.router.forCall(requestOf())).toMatchObject({ pinned: true, reason: "static route" });
    mesh.put("pin", { capability: "work", target: "x:y:old", strict: true });
    mesh.put("drain", { target: "x:y" });
    expect(mesh.pick()).toBeUndefined();
    expect(mesh.pick("work", { target: "a:b:backup" })).toBe("a:b:backup");
  });

  test("a failing agent is ejected, and probed back with longer pauses each time that it fails again", async () => {
    vi.useFakeTimers();
    const { router, view, pick, shares } = simulate([cardOf("a:b:main"), cardOf("a:b:backup", { tier: "backup" })]);
    const fail = (outcome = "failed") => router.settled(view.card("a:b:main"), outcome, 1);
    for (let n = 0; n < 20; n++) fail("neutral");
    for (let n = 0; n < 4; n++) fail();
    expect(pick()).toBe("a:b:main");
    fail();
    expect(pick()).toBe("a:b:backup");

    router.probe = vi.fn().mockResolvedValueOnce(false).mockResolvedValue(true);
    await vi.advanceTimersByTimeAsync(2900);
    expect([pick(), router.probe.mock.calls.length]).toEqual(["a:b:backup", 1]);
    await vi.advanceTimersByTimeAsync(200);
    expect(pick()).toBe("a:b:main");
    fail();
    await vi.advanceTimersByTimeAsync(3900);
    expect(pick()).toBe("a:b:backup");
    await vi.advanceTimersByTimeAsync(200);
    expect(shares(20)["a:b:main"]).toBeCloseTo(100);
  });

  test("an agent that was probed back gets a real share again", async () => {
    const { router, view, shares } = simulate(replicas(2));
    for (let n = 0; n < 5; n++) router.settled(view.card("a:b:0"), "failed", 1);
    expect(shares(100)["a:b:0"]).toBe(0);
    expect(await router.vet(view.card("a:b:0"))).toBe(true);
    expect(shares(200)["a:b:0"]).toBeGreaterThan(30);
    router.close();
  });

  test("the only agent is still tried when it is ejected, and failing fast earns it no traffic", () => {
    const alone = simulate(replicas(1));
    alone.router.settled(alone.view.card("a:b:0"), "unreachable", 1);
    expect(alone.pick()).toBe("a:b:0");
    alone.router.close();
    let calls = 0;
    const shares = simulate(replicas(2)).shares(5000, requestOf(), ({ agent_id }) =>
      agent_id === "a:b:0" && calls++ % 2 ? { outcome: "failed", ms: 1 } : {},
    );
    expect(shares["a:b:0"]).toBeLessThan(5);
  });

  test("a task goes to the pool with the shorter wait for each member", () => {
    const [big, small] = [replicas(4, {}, "big:b:"), replicas(1, {}, "small:b:")];
    const { router } = simulate([...big.slice(0, 3), ...small]);
    const poolFor = (bigBacklog: number) =>
      router.forTask(requestOf(), (pool) => (pool === big[0].pool ? bigBacklog : 100)).card.pool;
    expect([poolFor(200), poolFor(500)]).toEqual([big[0].pool, small[0].pool]);
  });

  test("even with no stored binding, callers agree on a session's instance and keep it while that lives", async () => {
    const [one, other] = [simulate(replicas(5)), simulate(replicas(5).reverse(), 2)];
    const homes = (mesh) => Promise.all(Array.from({ length: 200 }, (_, n) => homeOf(mesh, `会话${n}`)));
    const before = await homes(one);
    expect(await homes(other)).toEqual(before);
    expect(new Set(before).size).toBe(5);
    one.put("agent", cardOf("a:b:new"));
    expect(await homes(one)).toEqual(before);
    one.remove("a:b:0");
    const after = await homes(one);
    expect(after.map((home, n) => home === before[n])).toEqual(before.map((home) => home !== "a:b:0"));
    one.put("agent", cardOf("a:b:0", { incarnation: "second", started_at: 2 }));
    expect(await homes(one)).toEqual(after);
  });
});

test("few decisions are recorded, and their weights add up to all of them", () => {
  const mesh = simulate(replicas(3));
  for (let n = 0; n < DECISIONS; n++) mesh.pick();
  expect(mesh.records.length).toBeLessThan(300);
  expect(mesh.records.reduce((sum, { weight }) => sum + weight, 0) / DECISIONS).toBeCloseTo(1, 0);
});

test("an offer that the policy bars is not shown to MCP clients, A2A clients or the planner's model", () => {
  const offer = (name, description) => ({ name, description });
  const mesh = simulate([
    cardOf("a:rogue:1", { offers: [offer("pay", "Barred"), offer("refund", "Barred")] }),
    cardOf("b:bank:1", { offers: [offer("pay", "Pays")] }),
  ]);
  mesh.put("policy", policySchema.parse({ offer: [{ capabilities: ["pay", "refund"], agents: "b:bank:*" }] }));
  const sidecar = { directory: mesh.view, id: "gateway:mesh:1" };
  for (const shown of [offeringsOf(sidecar), menuFor(sidecar, { source_agent: sidecar.id })]) {
    expect(shown).toMatchObject([offer("pay", "Pays")]);
  }
});
