import fc from "fast-check";
import { expect, test } from "vitest";
import { Family } from "../../sidecar/observe/counters.js";
import { HopTable } from "../../sidecar/observe/hop-table.js";
import { range } from "../support/mesh.js";

const state = fc.constantFrom("routing", "completed", "failed");
const tenant = fc.constantFrom("a", "b", "租户");

test("paging through a table gives what filtering and sorting a list does", () => {
  const write = fc.record({ id: fc.nat(60), state, tenant, started: fc.nat(10) });
  const query = fc.record({ state, tenant, since: fc.nat(10) }, { requiredKeys: [] });
  const check = (writes, filter, limit, firstSeq) => {
    const table = new HopTable();
    const model = new Map();
    for (const [seq, { id, ...facts }] of writes.entries()) {
      table.put({ id: `task-${id}`, ...facts }, seq, seq);
      model.set(id, { ...facts, seq, first: model.get(id)?.first ?? seq });
    }
    table.trim(firstSeq);
    const expected = [...model.values()]
      .filter((row) => row.seq >= firstSeq && row.started >= (filter.since ?? 0))
      .filter((row) => ["state", "tenant"].every((field) => (filter[field] ?? row[field]) === row[field]))
      .sort((a, b) => b.started - a.started || b.first - a.first);
    const paged = [];
    for (let found = table.find({ ...filter, limit }, 0); found.rows.length > 0; ) {
      expect(found.total).toBe(expected.length - paged.length);
      paged.push(...found.rows);
      found = table.find({ ...filter, limit, before: paged.at(-1) }, 0);
    }
    expect(paged.map(({ seq }) => seq)).toEqual(expected.map(({ seq }) => seq));
  };
  const writes = fc.array(write, { maxLength: 200, size: "max" });
  fc.assert(fc.property(writes, query, fc.integer({ min: 1, max: 9 }), fc.nat(50), check), { seed: 6 });
});

test("a full table drops its oldest finished rows, and never unfinished work", () => {
  const table = new HopTable(2000);
  for (const n of range(20_000)) {
    table.put(
      { id: `t${n}`, state: n % 100 ? "completed" : "routing", started: n, shared: n ? undefined : ["friend"] },
      n,
      n,
    );
  }
  expect(table.size).toBeLessThanOrEqual(2000);
  expect(table.find({ state: "routing", limit: 1 }, 0).total).toBe(200);
  expect(table.find({ party: "friend", limit: 5 }, 0).rows).toMatchObject([{ seq: 0 }]);
  expect(["t1", "t19999"].map((id) => table.find({ id, limit: 1 }, 0).total)).toEqual([0, 1]);
});

test("labels past the limit are counted together, by unit, and idle ones make way", () => {
  const family = new Family(() => 0);
  for (const n of range(5000)) family.row({ tenant: `t${n}` }, { unit: n % 2 ? "USD" : "tokens" }, 0).value++;
  expect(family.rows).toHaveLength(2002);
  expect(family.rows.at(-1)).toMatchObject({ labels: { tenant: "(other)", unit: "USD" }, value: 1500 });
  family.row({ tenant: "late" }, { unit: "USD" }, 700_000).value++;
  expect(family.rows).toMatchObject([{ labels: { tenant: "late", unit: "USD" }, value: 1 }]);
});
