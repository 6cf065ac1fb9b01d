import { beforeAll, expect, test } from "vitest";
import { failureOf, range, testMesh } from "../support/mesh.js";

let mesh;
let caller;
beforeAll(async () => {
  mesh = await testMesh({ max_descendants: "300" });
  caller = await mesh.join();
});

const viaTask = async (ctx, tag, input) => (await ctx.submit(tag, input)).result();
const WAYS = { call: (ctx, tag, input) => ctx.call(tag, input), task: viaTask };

test("nested work inherits trace, priority and tenant, and only a call inherits the remaining time", async () => {
  const outer = async (_, ctx) => [ctx.envelope, await ctx.call("inner", {}), await viaTask(ctx, "inner", {})];
  await mesh.join({ agentId: "nest:t:1", capabilities: { outer, inner: (_, ctx) => ctx.envelope } });
  const [top, call, task] = await caller.call("outer", {}, { priority: 7, tenant: "租户", timeout: "30s" });
  const inherited = { trace_id: top.trace_id, priority: 7, tenant: "租户", parent_id: top.message_id, path: ["outer"] };
  for (const child of [call, task]) expect(child).toMatchObject({ ...inherited, source_agent: "nest:t:1" });
  expect(Date.parse(call.expires_at) - Date.parse(top.expires_at)).toBeLessThan(10_000);
  expect(Date.parse(task.expires_at) - Date.parse(top.expires_at)).toBeGreaterThan(200_000);
});

test.each(Object.keys(WAYS))("a loop by %s ends with an error that shows the path", async (way) => {
  const [a, b] = [`a-${way}`, `b-${way}`];
  const bounce = (to) => (input, ctx) => WAYS[way](ctx, to, input);
  await mesh.join({ agentId: `${a}:t:1`, capacity: 1, capabilities: { [a]: bounce(b) } });
  await mesh.join({ agentId: `${b}:t:1`, capacity: 1, capabilities: { [b]: bounce(a) } });
  const error = await failureOf(WAYS[way](caller, a, {}));
  expect(error).toMatchObject({ code: "DELEGATION_LIMIT", message: expect.stringContaining(`${a} → ${b} → ${a}`) });
});

test.each(Object.keys(WAYS))(
  "a tree in which every %s spawns three more stops at the limit, and a bounded one completes",
  async (way) => {
    const tag = `tree-${way}`;
    let runs = 0;
    const tree = async ({ depth }, ctx) => {
      runs++;
      const below = await Promise.allSettled(
        range(depth === 0 ? 0 : 3).map(() => WAYS[way](ctx, tag, { depth: depth - 1 })),
      );
      for (const { reason } of below) if (reason) throw reason;
      return below.reduce((sum, { value }) => sum + value, 1);
    };
    await mesh.join({ agentId: `${tag}:t:1`, capacity: 2, capabilities: { [tag]: tree } });
    expect(await WAYS[way](caller, tag, { depth: 4 })).toBe(121);
    runs = 0;
    const error = await failureOf(WAYS[way](caller, tag, { depth: -1 }));
    expect(error).toMatchObject({ code: "DELEGATION_LIMIT", message: expect.stringContaining(`${tag} → ${tag}`) });
    expect(runs).toBeLessThanOrEqual(301);
  },
);

test.each(Object.keys(WAYS))(
  "two full agents that wait on each other by %s both finish, one handler at a time",
  async (way) => {
    const [left, right] = [`left-${way}`, `right-${way}`];
    const tops = { [left]: 0, [right]: 0 };
    let most = 0;
    const lean =
      (own, on) =>
      async ({ top }, ctx) => {
        if (!top) return own;
        most = Math.max(most, ++tops[own]);
        const answer = await WAYS[way](ctx, on, {});
        tops[own]--;
        return answer;
      };
    await mesh.join({ agentId: `${left}:t:1`, capacity: 1, capabilities: { [left]: lean(left, right) } });
    await mesh.join({ agentId: `${right}:t:1`, capacity: 1, capabilities: { [right]: lean(right, left) } });
    const answers = await Promise.all(range(10).map((n) => WAYS[way](caller, n % 2 ? left : right, { top: true })));
    expect(answers).toEqual(range(10).map((n) => (n % 2 ? right : left)));
    expect(most).toBe(1);
  },
);

test("a handler that awaits a keyed task which someone else queued for the same full agent does not deadlock", async () => {
  const both = async ({ top }, ctx) => {
    if (!top) return "leaf";
    await caller.submit("both", {}, { idempotencyKey: "shared" });
    return (await ctx.submit("both", {}, { idempotencyKey: "shared" })).result();
  };
  await mesh.join({ agentId: "both:t:1", capacity: 1, capabilities: { both } });
  expect(await caller.call("both", { top: true }, { timeout: "20s" })).toBe("leaf");
});
