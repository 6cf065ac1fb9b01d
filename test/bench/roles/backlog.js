import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../dist/index.js";
import { repeat } from "../lib/load.js";

/** An agent that does ten tasks a second, or a submitter that leaves it far behind. */
export default async function ({ payload: bytes, isWorker }) {
  if (isWorker) return connect({ agentId: "behind", capacity: 1, capabilities: { behind: () => sleep(100) } });
  const mesh = await connect();
  const payload = { text: "x".repeat(bytes) };
  return { submit: ({ capability, count }) => repeat(count, () => mesh.submit(capability, payload)) };
}
