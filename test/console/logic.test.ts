import fc from "fast-check";
import { expect, test } from "vitest";
import { groupByService } from "../../console/pages/overview/services.js";
import { exampleOf } from "../../console/pages/playground/example.js";
import { COMMON } from "../../console/text/chinese/common.js";
import { MESH } from "../../console/text/chinese/mesh.js";
import { WORK } from "../../console/text/chinese/work.js";
import { isSignInCode, signInLink } from "../../protocol/sign-in.js";
import { range } from "../support/mesh.js";

const agent = (agent_id, rate, health = "healthy") => ({ agent_id, rate, error_rate: 0, health });
const edge = (caller, to, rate) => ({ caller, agent: to, rate, error_rate: 0 });

test("a sign-in code works for an hour, with its own token only, and cannot be prolonged", () => {
  const [, code] = signInLink("http://127.0.0.1:7700", "secret", 0).split("#sign-in=");
  expect(isSignInCode(code, "secret", 3_599_999)).toBe(true);
  expect(isSignInCode(code, "secret", 3_600_000)).toBe(false);
  expect(isSignInCode(code, "another", 0)).toBe(false);
  for (const wrong of ["", "码", `9${code}`, code.slice(0, -1)]) expect(isSignInCode(wrong, "secret", 0)).toBe(false);
});

test("each phrase is translated once, and keeps its placeholders", () => {
  const pairs = [COMMON, MESH, WORK].flatMap(Object.entries);
  expect(new Set(pairs.map(([english]) => english)).size).toBe(pairs.length);
  const placeholders = (text) => text.match(/\{\w+\}/g)?.sort();
  for (const [english, chinese] of pairs) expect(placeholders(chinese), english).toEqual(placeholders(english));
});

test("grouping instances by service keeps all their traffic", () => {
  const flows = fc.array(fc.record({ service: fc.nat(9), instance: fc.nat(5), rate: fc.nat(100) }), { minLength: 1 });
  const sum = (items) => items.reduce((total, { rate }) => total + rate, 0);
  fc.assert(
    fc.property(flows, (all) => {
      const agents = all.map(({ service, instance, rate }) => agent(`s${service}:shop:${instance}`, rate));
      const edges = agents.map(({ agent_id, rate }) => edge("gateway:mesh", agent_id, rate));
      const { services, links } = groupByService({ agents, edges });
      expect([sum(services), sum(links)]).toEqual([sum(all), sum(all)]);
      expect(links).toHaveLength(new Set(all.map(({ service }) => service)).size);
    }),
    { seed: 1 },
  );
});

test("the graph of 1,000 agents stays small, and keeps an idle service that is down", () => {
  const busy = range(999).map((at) => agent(`s${at % 200}:shop:${at}`, 1 + (at % 200)));
  const edges = busy.slice(1).map(({ agent_id, rate }, at) => edge(busy[at].agent_id, agent_id, rate));
  const { services, links, total } = groupByService({ agents: [...busy, agent("ocr:shop:1", 0, "down")], edges });
  const names = services.map(({ name }) => name);
  expect([total, names.length, names[0]]).toEqual([201, 30, "ocr:shop"]);
  expect(names).toContain("s198:shop");
  expect(names).toEqual(expect.arrayContaining(links.flatMap(({ from, to }) => [from, to])));
});

test("the playground starts from a payload in the schema's shape", () => {
  const properties = {
    text: { type: "string" },
    language: { enum: ["zh", "en"] },
    copies: { type: "integer", minimum: 1 },
    style: { type: "object", properties: { formal: { type: "boolean", default: true } } },
  };
  expect(exampleOf({ properties })).toEqual({ text: "", language: "zh", copies: 1, style: { formal: true } });
  expect(exampleOf(undefined)).toEqual({});
});
