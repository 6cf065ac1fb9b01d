// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are workflow expressions
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { signInLink } from "../../protocol/sign-in.js";
import { gate, testMesh } from "../support/mesh.js";
import { launchCli } from "../support/process.js";
import { freePort } from "../support/until.js";

export const TOKEN = "token-of-the-console-tests";

export const REFUND = {
  name: "refund",
  description: "Pay an order back once a person agrees",
  steps: {
    order: { capability: "order.find", input: { id: "${input.order}" } },
    apology: { capability: "translate", input: { text: "We are sorry", language: "zh" } },
    review: { needs: ["order", "apology"], approval: "Refund order ${input.order}?" },
    pay: { capability: "card.charge", needs: ["review"], input: { order: "${input.order}" } },
  },
  output: "${steps.pay}",
};

/** A mesh with a gateway process, and no agents yet. */
export async function emptyMesh(settings = {}) {
  const mesh = await testMesh(settings);
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  async function startGateway() {
    const gateway = launchCli(["sidecar", "--port", String(port)], { env: { ...mesh.broker.env, REACH_TOKEN: TOKEN } });
    await gateway.waitFor("is ready");
    return gateway;
  }
  const api = async (route, init = {}) =>
    (await fetch(`${url}/v1/${route}`, { ...init, headers: { authorization: `Bearer ${TOKEN}` } })).json();
  return { ...mesh, url, link: signInLink(url, TOKEN, Date.now()), api, startGateway, gateway: await startGateway() };
}

/** A small shop. Its bank declines the orders in `declined`, and `story` holds its ending until `ending` opens. */
export async function openShop(mesh) {
  const declined = new Set();
  const ending = gate();
  const translate = {
    description: "Translate text",
    idempotent: true,
    constraints: ["text_length<=3000"],
    input: z.object({ text: z.string(), language: z.enum(["zh", "en"]) }),
    async handler({ text }, ctx) {
      await sleep(20);
      await ctx.usage({ inputTokens: 40, outputTokens: 60, cost: 0.002 });
      return `译文：${text}`;
    },
  };
  const support = {
    echo: (input) => input,
    answer: async ({ text }, ctx) => {
      await ctx.call("order.find", { id: 1 });
      return ctx.call("translate", { text, language: "zh" });
    },
    checkout: (order, ctx) => ctx.call("card.charge", order),
    greet: async (_, ctx) => ({ hello: await ctx.ask("Who is there?") }),
    story: async (_, ctx) => {
      await ctx.emit("Once upon ");
      await ctx.emit("a time");
      await ending.opened;
      return "The end";
    },
  };
  const charge = ({ order }) => {
    if (declined.has(order)) throw new Error(`The bank declined order ${order}`);
    return { paid: order };
  };
  await Promise.all([
    mesh.join({ agentId: "translator:lang:a", capabilities: { translate } }),
    mesh.join({ agentId: "translator:lang:b", version: "v2", weight: 25, capabilities: { translate } }),
    mesh.join({ agentId: "support:shop:1", capabilities: support }),
    mesh.join({
      agentId: "orders:shop:1",
      capabilities: { "order.find": ({ id }) => ({ id }), 库存查询: () => ({ 库存: 7 }) },
    }),
    mesh.join({ agentId: "billing:shop:1", capabilities: { "card.charge": charge } }),
  ]);
  return { declined, ending, client: await mesh.join() };
}
