// The two agents that supply the report's figures.
import { connect } from "agent-reach";
import { z } from "zod";

const ORDERS = { 华南: [1200, 800, 450], 华东: [2100, 950], 华北: [700] };
const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);

await connect({
  agentId: "warehouse:sales",
  capabilities: {
    "sales.fetch": {
      input: z.object({ region: z.enum(Object.keys(ORDERS)) }),
      idempotent: true,
      handler: ({ region }) => ({ region, orders: ORDERS[region] }),
    },
  },
});

await connect({
  agentId: "analyst:sales",
  capabilities: {
    "sales.total": {
      input: z.object({ regions: z.array(z.object({ region: z.string(), orders: z.array(z.number()) })).min(1) }),
      idempotent: true,
      handler({ regions }) {
        const totals = regions.map(({ region, orders }) => ({ region, total: sum(orders) }));
        const [best] = totals.toSorted((a, b) => b.total - a.total);
        return { total: sum(totals.map(({ total }) => total)), best: best.region };
      },
    },
  },
});

console.log("The analysts are ready");
