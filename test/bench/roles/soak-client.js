import { deepStrictEqual, rejects } from "node:assert/strict";
import { connect } from "../../../dist/index.js";
import { openLoop } from "../lib/open-loop.js";

const WORKFLOW = {
  name: "soak",
  steps: {
    first: { capability: "quick", input: {} },
    each: { capability: "slow", for_each: "input.items", input: {} },
    last: { capability: "quick", input: {}, needs: ["first", "each"] },
  },
};

export default async function ({ payload: bytes, gateway, token }) {
  const mesh = await connect();
  const text = "x".repeat(bytes);
  const task = async (...request) => (await mesh.submit(...request)).result();
  const echoes = (send) => async (payload) => deepStrictEqual(await send(payload), payload);
  const fails = (code, send) => (payload) => rejects(send(payload), { code });
  async function http(path, payload) {
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch(gateway + path, { headers, method: payload && "POST", body: JSON.stringify(payload) });
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return response;
  }
  const pages = ["/v1/tasks?limit=20", "/v1/traces?limit=20", "/v1/overview", "/v1/costs?by=agent", "/metrics"];

  /** Each kind of work with its share. Every one checks its answer. */
  const KINDS = {
    call: [20, echoes((payload) => mesh.call("quick", payload))],
    "call to an HTTP agent": [8, echoes((payload) => mesh.call("echo", payload))],
    "call through the gateway": [5, echoes(async (payload) => (await http("/v1/call/quick", payload)).json())],
    "call to a visitor": [6, echoes((payload) => mesh.call("visit", payload))],
    "nested call": [3, echoes((payload) => mesh.call("nested", payload))],
    "failing call": [1, fails("AGENT_ERROR", (payload) => mesh.call("failing", payload))],
    "aborted call": [
      1,
      fails("CANCELLED", () => mesh.call("slow", { ms: 60_000 }, { signal: AbortSignal.timeout(50) })),
    ],
    stream: [
      4,
      async (payload) => deepStrictEqual(await Array.fromAsync(mesh.stream("chunks", payload)), [0, 1, 2, 3, 4]),
    ],
    "quick task": [14, echoes((payload) => task("quick", payload))],
    "keyed task": [4, echoes((payload) => task("quick", payload, { idempotencyKey: payload.n }))],
    "slow task": [6, echoes((payload) => task("slow", payload, { priority: 1 + (payload.n % 7) }))],
    "task for an HTTP agent": [4, echoes((payload) => task("echo", payload))],
    "task for a visitor": [6, echoes((payload) => task("visit", payload))],
    "delayed task": [3, echoes((payload) => task("quick", payload, { delay: 1500 }))],
    "failing task": [2, fails("AGENT_ERROR", (payload) => task("failing", payload, { retries: 1, backoff: [100] }))],
    "cancelled task": [
      3,
      fails("CANCELLED", async () => {
        const handle = await mesh.submit("slow", { ms: 60_000 });
        await handle.wait(50);
        await handle.cancel();
        return handle.result();
      }),
    ],
    "answered task": [
      1,
      echoes(async (payload) => {
        const handle = await mesh.submit("asks", payload);
        for await (const event of handle.events()) {
          if (event.task?.state === "input_required") await handle.answer("yes");
        }
        return handle.result();
      }),
    ],
    "task followed through the gateway": [
      2,
      echoes(async (payload) => {
        const { id } = await (await http("/v1/submit/chunks", payload)).json();
        await (await http(`/v1/tasks/${id}/events`)).text();
        return (await http(`/v1/tasks/${id}/result`)).json();
      }),
    ],
    "task that nobody waits for": [3, (payload) => mesh.submit("slow", payload)],
    workflow: [3, async () => (await mesh.run(WORKFLOW, { items: [0, 1] })).result()],
    page: [1, async () => (await http(pages[pages.push(pages.shift()) - 1])).text()],
  };
  const deck = Object.entries(KINDS).flatMap(([kind, [share]]) => Array(share).fill(kind));

  return {
    /** Gives how many requests were sent, and the wrong answers by kind. */
    async run({ seconds, rate }) {
      const wrong = {};
      await openLoop(rate, seconds, (n) => {
        // A stride that shares no factor with the deck's size spreads each kind out.
        const kind = deck[(n * 37) % deck.length];
        return KINDS[kind][1]({ n, text }).catch(({ message }) => {
          wrong[kind] = { count: (wrong[kind]?.count ?? 0) + 1, message };
        });
      });
      return { sent: rate * seconds, wrong };
    },
  };
}
