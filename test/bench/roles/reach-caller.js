import { connect } from "../../../dist/index.js";
import { echoLoad } from "../lib/load.js";

const PRIORITIES = ["low", "normal", "high"];

export default async function ({ payload: bytes, mode }) {
  const mesh = await connect();
  if (mode === "call") return echoLoad(bytes, (payload) => mesh.call("echo", payload));
  return echoLoad(bytes, async (payload, n) => {
    const task = await mesh.submit("echo", payload, { priority: PRIORITIES[n % 3] });
    return task.result();
  });
}
