import { connect } from "../../../dist/index.js";
import { echoLoad, repeat } from "../lib/load.js";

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

  return {
    ...echoLoad(bytes, roundTrip),
    async fill({ queued, retained }) {
      await repeat(retained, async () => (await mesh.submit("echo", payload)).result());
      await repeat(queued, () => parked.submit("parked", payload, { timeout: "1h" }));
    },
  };
}
