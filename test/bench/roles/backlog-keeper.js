import { connect } from "../../../dist/index.js";
import { echoLoad } from "../lib/load.js";

/** A caller and a stuck agent, which together hold a backlog while other tasks flow. */
export default async function ({ payload: bytes }) {
  const mesh = await connect();
  const payload = { text: "x".repeat(bytes) };
  const parked = await connect({
    agentId: "parked",
    capacity: 1,
    capabilities: { parked: () => new Promise(() => {}) },
  });
  const roundTrip = async (input) =>
    (await mesh.submit("echo", input, { idempotencyKey: crypto.randomUUID() })).result();

  async function repeat(count, send) {
    let left = count;
    const lane = async () => {
      while (left-- > 0) await send();
    };
    await Promise.all(Array.from({ length: 400 }, lane));
  }

  return {
    ...echoLoad(bytes, roundTrip),
    async fill({ queued, retained }) {
      await repeat(retained, async () => (await mesh.submit("echo", payload)).result());
      await repeat(queued, () => parked.submit("parked", payload, { timeout: "1h" }));
    },
  };
}
