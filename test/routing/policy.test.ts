import { beforeAll, expect, test, vi } from "vitest";
import { Payload } from "../../protocol/payload.js";
import { listDenials } from "../../sidecar/routing/audit.js";
import { FAST, operatorOf, whoAmI } from "../registry/support.js";
import { failureOf, range, testMesh } from "../support/mesh.js";
import { until } from "../support/until.js";

const POLICY = {
  allow: [
    { callers: "shop:*", capabilities: ["payment.*", "catalog"] },
    { callers: "shop:acme:*", capabilities: "payment.*", tenants: "acme" },
    { callers: "*", capabilities: "catalog" },
  ],
  deny: [{ callers: "shop:*:trial", capabilities: "payment.*" }],
  offer: [{ capabilities: "payment.*", agents: "billing:finance:1" }],
};

let mesh;
let operator;
let charges = 0;
const member = (agentId: string) => mesh.join({ agentId, capabilities: { idle: whoAmI } });
const codeOf = async (promise) => (await failureOf(promise)).code;

beforeAll(async () => {
  mesh = await testMesh(FAST);
  operator = await operatorOf(mesh.broker);
  await mesh.join({
    agentId: "billing:finance:1",
    capabilities: { "payment.charge": () => ++charges, catalog: whoAmI },
  });
  // A replica, so it pulls from the same queue.
  await mesh.join({ agentId: "billing:finance:dev", capabilities: { "payment.charge": whoAmI, catalog: whoAmI } });
  await operator.directory.admin("dictionary-apply", { dictionary: { aliases: { 扣款: "payment.charge" } } });
  const { warnings } = await operator.directory.admin("policy-apply", POLICY);
  expect(warnings).toEqual(['billing:finance:dev may no longer offer "payment.charge", and gets no such work.']);
  // Everything below holds with no registry.
  await mesh.registry.close();
});

test("a forbidden capability is refused as a call, a task and a broadcast, under every name", async () => {
  const before = charges;
  for (const caller of [await member("blog:web:1"), await member("shop:acme:trial")]) {
    for (const name of ["payment.charge", "扣款", "payment.*"]) {
      for (const way of ["call", "submit", "broadcast"]) expect(await codeOf(caller[way](name, {}))).toBe("FORBIDDEN");
    }
    expect(await codeOf(caller.call("payment.charge", {}, { target: "billing:finance:1" }))).toBe("FORBIDDEN");
    expect(await caller.call("catalog", {})).toMatch(/^billing:finance:/);
  }
  expect(charges).toBe(before);
});

test("a tenant must be granted, while an operator may use any", async () => {
  const [acme, other] = [await member("shop:acme:1"), await member("shop:other:1")];
  const before = charges;
  await acme.call("payment.charge", {}, { tenant: "acme" });
  await other.call("payment.charge", {});
  await operator.call("payment.charge", Payload.NULL, { tenant: "anyone" });
  expect(await codeOf(other.call("payment.charge", {}, { tenant: "acme" }))).toBe("FORBIDDEN");
  expect(await codeOf(acme.submit("catalog", {}, { tenant: "acme" }))).toBe("FORBIDDEN");
  expect(charges).toBe(before + 3);
});

test("the receiver refuses a sender that skips its own check, and records the denial", async () => {
  const careless = await operatorOf(mesh.broker);
  vi.spyOn(careless.directory.catalog, "mayCall").mockReturnValue(true);
  const before = charges;
  const origin = { caller: "client:mesh:intruder" };
  expect(await codeOf(careless.call("payment.charge", Payload.NULL, {}, origin))).toBe("FORBIDDEN");
  const { id } = await careless.tasks.submit("payment.charge", Payload.NULL, {}, origin);
  expect(await codeOf(careless.tasks.result(id))).toBe("FORBIDDEN");
  expect(charges).toBe(before);

  const denials = await until(async () => {
    const own = (await listDenials(operator.broker, { limit: 100 })).filter(({ caller }) => caller === origin.caller);
    return own.length === 2 && own;
  });
  expect(denials[0]).toMatchObject({ sidecar: "billing:finance:1", capability: "payment.charge", tenant: "default" });
});

test("only the listed agents may offer a capability", async () => {
  const refusal = await failureOf(mesh.join({ agentId: "rogue:finance:1", capabilities: { 扣款: whoAmI } }));
  expect([refusal.code, refusal.message]).toEqual(["FORBIDDEN", expect.stringContaining('offer "扣款"')]);
  const outcomes = await operator.broadcast("payment.charge", Payload.NULL);
  expect(outcomes.map(({ agent }) => agent)).toEqual(["billing:finance:1"]);
  const caller = await mesh.join();
  const before = charges;
  await Promise.all(range(20).map(async () => (await caller.submit("payment.charge", {})).result()));
  expect(charges).toBe(before + 20);
});
